builtin.module attributes {cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}, cinn.stage = "fused"} {
  func.func @main(%x: !hlir.tensor<f32[n, 8]>, %w: !hlir.tensor<f32[8, 8]>, %picks: !hlir.tensor<i64[n, 1]>) -> (!hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n]>, !hlir.tensor<f32[]>, !hlir.tensor<f32[n, 1]>, !hlir.tensor<f32[1, 8]>, !hlir.tensor<f32[]>) attributes {cinn.outputs = ["soft", "best", "spread", "picked", "decayed", "halved"]} {
    hlir.require [n >= 2, n < 1000001] else ValueError "n is out of range"
    %first = hlir.constant f32[0.0, 1.0, 2.0, 3.0, -0.0, 1.0e-05, 0.1, 7.0] : !hlir.tensor<f32[1, 8]>
    %decayed = hlir.for t < min(5, n) carrying(%old = %first : !hlir.tensor<f32[1, 8]>) reading(%rows = %x : !hlir.tensor<f32[n, 8]>) {
      %new = hlir.fusion(%rows_1 = %rows : !hlir.tensor<f32[n, 8]>, %old_1 = %old : !hlir.tensor<f32[1, 8]>) {
        %row = hlir.slice %rows_1 from [n - t - 1, 7] step [1, -1] : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[1, 8]>
        %new_1 = hlir.hypot %old_1, %row : !hlir.tensor<f32[1, 8]>
        hlir.yield %new_1 : !hlir.tensor<f32[1, 8]>
      }
      hlir.yield %new : !hlir.tensor<f32[1, 8]>
    }
    %product = hlir.fusion(%x_1 = %x : !hlir.tensor<f32[n, 8]>, %w_1 = %w : !hlir.tensor<f32[8, 8]>) {
      %product_1 = hlir.matmul %x_1, %w_1 : !hlir.tensor<f32[n, 8]>, !hlir.tensor<f32[8, 8]> -> !hlir.tensor<f32[n, 8]>
      hlir.yield %product_1 : !hlir.tensor<f32[n, 8]>
    }
    %soft, %best, %spread = hlir.fusion(%product_1 = %product : !hlir.tensor<f32[n, 8]>, %x_1 = %x : !hlir.tensor<f32[n, 8]>) attributes {boundaries = ["reads a stored hlir.matmul: hlir.matmul shares its kernel only with an elementwise epilogue"]} {
      %0 = hlir.reduce_max %product_1 over [1] : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[n]>
      %1 = hlir.reshape %0 : !hlir.tensor<f32[n]> -> !hlir.tensor<f32[n, 1]>
      %2 = hlir.broadcast %1 : !hlir.tensor<f32[n, 1]> -> !hlir.tensor<f32[n, 8]>
      %3 = hlir.sub %product_1, %2 : !hlir.tensor<f32[n, 8]>
      %4 = hlir.exp %3 : !hlir.tensor<f32[n, 8]>
      %5 = hlir.reduce_sum %4 over [1] : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[n]>
      %6 = hlir.reshape %5 : !hlir.tensor<f32[n]> -> !hlir.tensor<f32[n, 1]>
      %7 = hlir.broadcast %6 : !hlir.tensor<f32[n, 1]> -> !hlir.tensor<f32[n, 8]>
      %soft_1 = hlir.div %4, %7 : !hlir.tensor<f32[n, 8]>
      %best_1 = hlir.argmax %x_1 over [1] : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<i64[n]>
      %spread_1 = hlir.variance %x_1 over [0, 1] ddof 1 : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[]>
      hlir.yield %soft_1, %best_1, %spread_1 : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n]>, !hlir.tensor<f32[]>
    }
    %picked = hlir.fusion(%x_1 = %x : !hlir.tensor<f32[n, 8]>, %picks_1 = %picks : !hlir.tensor<i64[n, 1]>) {
      %picked_1 = hlir.gather %x_1, %picks_1 axis 1 : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n, 1]> -> !hlir.tensor<f32[n, 1]>
      hlir.yield %picked_1 : !hlir.tensor<f32[n, 1]>
    }
    %true, %start = hlir.fusion() {
      %true_1 = hlir.constant bool[true] : !hlir.tensor<bool[]>
      %count = hlir.extent (n * 8 + (n floordiv 2) - (n mod 3)) : !hlir.tensor<i64[]>
      %start_1 = hlir.cast %count : !hlir.tensor<i64[]> -> !hlir.tensor<f32[]>
      hlir.yield %true_1, %start_1 : !hlir.tensor<bool[]>, !hlir.tensor<f32[]>
    }
    %stopped, %halved = hlir.while carrying(%go = %true : !hlir.tensor<bool[]>, %value = %start : !hlir.tensor<f32[]>) {
      %less, %more = hlir.fusion(%value_1 = %value : !hlir.tensor<f32[]>) {
        %half = hlir.constant f32[0.5] : !hlir.tensor<f32[]>
        %less_1 = hlir.mul %value_1, %half : !hlir.tensor<f32[]>
        %more_1 = hlir.greater %less_1, %half : !hlir.tensor<f32[]> -> !hlir.tensor<bool[]>
        hlir.yield %less_1, %more_1 : !hlir.tensor<f32[]>, !hlir.tensor<bool[]>
      }
      hlir.yield %more, %less : !hlir.tensor<bool[]>, !hlir.tensor<f32[]>
    }
    func.return %soft, %best, %spread, %picked, %decayed, %halved : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n]>, !hlir.tensor<f32[]>, !hlir.tensor<f32[n, 1]>, !hlir.tensor<f32[1, 8]>, !hlir.tensor<f32[]>
  }
}

