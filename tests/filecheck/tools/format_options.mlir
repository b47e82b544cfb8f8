// RUN: cinn-opt %s -t c | filecheck %s --check-prefix=PORTABLE
// RUN: cinn-opt %s -t 'c{simd=true prefix=mine}' | filecheck %s --check-prefix=SIMD
// RUN: cinn-opt %s -t 'h{prefix=mine}' | filecheck %s --check-prefix=HEADER

// PORTABLE-NOT: vector_size
// PORTABLE:     int twice_run(
// SIMD:         vector_size
// SIMD:         int mine_run(
// HEADER:       int mine_run({{.*}});
func.func @twice(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = hlir.add %x, %x : tensor<64xf32>
  func.return %y : tensor<64xf32>
}
