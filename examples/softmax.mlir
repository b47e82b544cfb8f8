// Softmax over rows of 1024, in primitives. `rows` is a symbol, so one compile serves any number of them.
// The single op `hlir.softmax %x over [1] : !matrix` means the same.

!matrix = !hlir.tensor<f32[rows, 1024]>
!column = !hlir.tensor<f32[rows, 1]>
!vector = !hlir.tensor<f32[rows]>

func.func @softmax(%x: !matrix) -> !matrix {
  %top = hlir.reduce_max %x over [1] : !matrix -> !vector
  %top_column = hlir.reshape %top : !vector -> !column
  %tops = hlir.broadcast %top_column : !column -> !matrix
  %shifted = hlir.sub %x, %tops : !matrix
  %exps = hlir.exp %shifted : !matrix
  %sum = hlir.reduce_sum %exps over [1] : !matrix -> !vector
  %sum_column = hlir.reshape %sum : !vector -> !column
  %sums = hlir.broadcast %sum_column : !column -> !matrix
  %y = hlir.div %exps, %sums : !matrix
  func.return %y : !matrix
}
