// Loops, products, reductions and ops that move elements. The other files of this name were made from it.

!x = !hlir.tensor<f32[n, 8]>
!row = !hlir.tensor<f32[1, 8]>
!picks = !hlir.tensor<i64[n, 1]>
!column = !hlir.tensor<f32[n, 1]>
!flag = !hlir.tensor<bool[]>
!one = !hlir.tensor<f32[]>

func.func @main(%x: !x, %w: tensor<8x8xf32>, %picks: !picks) -> (!x, !hlir.tensor<i64[n]>, !one, !column, !row, !one)
    attributes {cinn.outputs = ["soft", "best", "spread", "picked", "decayed", "halved"]} {
  hlir.require [n > 1, n <= 1000000] else ValueError "n is out of range"
  %product = hlir.matmul %x, %w : !x, tensor<8x8xf32> -> !x
  %soft = hlir.softmax %product over [1] : !x
  %best = hlir.argmax %x over [1] : !x -> !hlir.tensor<i64[n]>
  %spread = hlir.variance %x over [0, 1] ddof 1 : !x -> !one
  %picked = hlir.gather %x, %picks axis 1 : !x, !picks -> !column

  %first = hlir.constant f32[0.0, 1.0, 2.0, 3.0, -0.0, 1.0e-5, 0.1, 7] : !row
  %decayed = hlir.for t < min(n, 5) carrying(%old = %first : !row) reading(%rows = %x : !x) {
    %row = hlir.slice %rows from [n - 1 - t, 7] step [1, -1] : !x -> !row
    %new = hlir.hypot %old, %row : !row
    hlir.yield %new : !row
  }

  %true = hlir.constant bool[true] : !flag
  %count = hlir.extent (n * 8 + n floordiv 2 - n mod 3) : !hlir.tensor<i64[]>
  %start = hlir.cast %count : !hlir.tensor<i64[]> -> !one
  %stopped, %halved = hlir.while carrying(%go = %true : !flag, %value = %start : !one) {
    %half = hlir.constant f32 "0x0000003F" : !one
    %less = hlir.mul %value, %half : !one
    %more = hlir.greater %less, %half : !one -> !flag
    hlir.yield %more, %less : !flag, !one
  }
  func.return %soft, %best, %spread, %picked, %decayed, %halved : !x, !hlir.tensor<i64[n]>, !one, !column, !row, !one
}
