// A residual connection, layer norm and gelu, as composites and with MLIR's builtin tensor type.

func.func @main(%x: tensor<128x768xf32>, %residual: tensor<128x768xf32>,
                %scale: tensor<768xf32>, %bias: tensor<768xf32>) -> tensor<128x768xf32> {
  %sum = hlir.add %x, %residual : tensor<128x768xf32>
  %normal = hlir.layer_norm %sum, %scale, %bias over [1] epsilon 1.0e-05 : tensor<128x768xf32>, tensor<768xf32>
  %y = hlir.gelu %normal : tensor<128x768xf32>
  func.return %y : tensor<128x768xf32>
}
