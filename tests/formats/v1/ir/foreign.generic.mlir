"builtin.module"() ({
  "builtin.module"() <{sym_name = "subgraph0"}> ({
    "func.func"() <{sym_name = "main", function_type = (!hlir.tensor<f64[d0, 6]>) -> !hlir.tensor<f64[d0, 6]>}> ({
    ^bb0(%x: !hlir.tensor<f64[d0, 6]>):
      %0 = "hlir.fusion"(%x) ({
      ^bb0(%x_1: !hlir.tensor<f64[d0, 6]>):
        %1 = "hlir.exp"(%x_1) : (!hlir.tensor<f64[d0, 6]>) -> !hlir.tensor<f64[d0, 6]>
        "hlir.yield"(%1) : (!hlir.tensor<f64[d0, 6]>) -> ()
      }) : (!hlir.tensor<f64[d0, 6]>) -> !hlir.tensor<f64[d0, 6]>
      "func.return"(%0) : (!hlir.tensor<f64[d0, 6]>) -> ()
    }) : () -> ()
  }) {cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}, cinn.stage = "fused"} : () -> ()
  "builtin.module"() <{sym_name = "subgraph1"}> ({
    "func.func"() <{sym_name = "main", function_type = (!hlir.tensor<f64[2, 6]>) -> !hlir.tensor<f64[2, 6]>}> ({
    ^bb0(%0: !hlir.tensor<f64[2, 6]>):
      %1 = "hlir.fusion"(%0) ({
      ^bb0(%2: !hlir.tensor<f64[2, 6]>):
        %3 = "hlir.constant"() <{elements = #hlir<elements f64[2.0]>}> : () -> !hlir.tensor<f64[2, 6]>
        %4 = "hlir.mul"(%2, %3) : (!hlir.tensor<f64[2, 6]>, !hlir.tensor<f64[2, 6]>) -> !hlir.tensor<f64[2, 6]>
        "hlir.yield"(%4) : (!hlir.tensor<f64[2, 6]>) -> ()
      }) : (!hlir.tensor<f64[2, 6]>) -> !hlir.tensor<f64[2, 6]>
      "func.return"(%1) : (!hlir.tensor<f64[2, 6]>) -> ()
    }) : () -> ()
  }) {cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}, cinn.stage = "fused"} : () -> ()
  "func.func"() <{sym_name = "main", function_type = (!hlir.tensor<f64[n, 6]>) -> !hlir.tensor<f64[2, 6]>}> ({
  ^bb0(%x: !hlir.tensor<f64[n, 6]>):
    %0 = "hlir.subgraph"(%x) <{callee = @subgraph0}> : (!hlir.tensor<f64[n, 6]>) -> !hlir.tensor<f64[n, 6]>
    %1 = "hlir.foreign"(%0) <{framework = "numpy", op_name = "numpy.percentile", reason = "it has no compiled form", call = "{'args': [{'array': 0}, [25, 75], 0], 'kwargs': {}}"}> : (!hlir.tensor<f64[n, 6]>) -> !hlir.tensor<f64[2, 6]>
    %2 = "hlir.tanh"(%1) {cinn.reason = "it is on the deny list"} : (!hlir.tensor<f64[2, 6]>) -> !hlir.tensor<f64[2, 6]>
    %3 = "hlir.subgraph"(%2) <{callee = @subgraph1}> : (!hlir.tensor<f64[2, 6]>) -> !hlir.tensor<f64[2, 6]>
    "func.return"(%3) : (!hlir.tensor<f64[2, 6]>) -> ()
  }) {cinn.inputs = ["x"], cinn.outputs = ["output0"]} : () -> ()
}) {cinn.partitioned, cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}} : () -> ()

