// A stated version, options, names, locations and a written argument.

builtin.module attributes {cinn.version = 1, cinn.stage = "hlir", cinn.options = {opt_level = 1, fast_math = true}} {
  func.func @advance(%0: tensor<4xf64>, %1: tensor<4xf64>) -> tensor<4xf64>
      attributes {cinn.inputs = ["position", "velocity"], cinn.outputs = ["moved"], cinn.write_back = [[0, 0]]} {
    %2 = hlir.add %0, %1 : tensor<4xf64> loc("advance.py":3:5)
    func.return %2 : tensor<4xf64>
  }
}
