// The ops on whole arrays that program.hlir.mlir lacks.

!x = !hlir.tensor<f32[4, 6]>
!t = !hlir.tensor<f32[6, 4]>
!row = !hlir.tensor<f32[6]>
!column = !hlir.tensor<f32[4]>
!one = !hlir.tensor<f32[]>
!mask = !hlir.tensor<bool[4, 6]>
!flags = !hlir.tensor<bool[4]>
!at = !hlir.tensor<i64[4]>
!top = !hlir.tensor<i64[4, 2]>
!part = !hlir.tensor<f32[2, 3]>
!tall = !hlir.tensor<f32[8, 6]>
!padded = !hlir.tensor<f32[5, 9]>
!windows = !hlir.tensor<f32[4, 2, 2]>
!image = !hlir.tensor<f32[1, 4, 3, 2]>
!filter = !hlir.tensor<f32[2, 2, 1, 2]>
!map = !hlir.tensor<f32[1, 2, 1, 2]>
!rows = !hlir.tensor<i64[4, 1]>

func.func @main(%x: !x, %w: !row) -> (
    !column, !column, !column, !column, !column, !at, !flags, !flags, !x, !x, !x, !x, !x, !t, !tall,
    !padded, !windows, !x, !map, !x, !x, !top, !at, !x, !column
) attributes {cinn.outputs = [
    "reduce_sum", "reduce_prod", "reduce_min", "reduce_max", "mean", "argmin", "reduce_all",
    "reduce_any", "log_softmax", "layer_norm", "rms_norm", "batch_norm", "batch_norm_training",
    "transpose", "concat", "pad", "windows", "update_slice", "conv", "scan", "sort", "argsort", "iota",
    "scatter", "check"
]} {
  %zero = hlir.constant f32[0.0] : !one
  %zeros = hlir.broadcast %zero : !one -> !x
  %positive = hlir.greater %x, %zeros : !x -> !mask
  %squares = hlir.mul %w, %w : !row
  %reduce_sum = hlir.reduce_sum %x over [1] : !x -> !column
  %reduce_prod = hlir.reduce_prod %x over [1] : !x -> !column
  %reduce_min = hlir.reduce_min %x over [1] : !x -> !column
  %reduce_max = hlir.reduce_max %x over [1] : !x -> !column
  %mean = hlir.mean %x over [1] : !x -> !column
  %argmin = hlir.argmin %x over [1] : !x -> !at
  %reduce_all = hlir.reduce_all %positive over [1] : !mask -> !flags
  %reduce_any = hlir.reduce_any %positive over [1] : !mask -> !flags
  %log_softmax = hlir.log_softmax %x over [0] : !x
  %layer_norm = hlir.layer_norm %x, %w, %squares over [1] epsilon 1.0e-3 : !x, !row
  %rms_norm = hlir.rms_norm %x, %w over [1] epsilon 1.0e-3 : !x, !row
  %batch_norm = hlir.batch_norm %x, %w, %squares, %w, %squares axis 1 epsilon 1.0e-3 : !x, !row
  %batch_norm_training = hlir.batch_norm_training %x, %w, %squares axis 1 epsilon 1.0e-3 : !x, !row
  %transpose = hlir.transpose %x axes [1, 0] : !x -> !t
  %concat = hlir.concat %x, %zeros axis 0 : !x, !x -> !tall
  %pad = hlir.pad %x, %zero low [1, 2] high [0, 1] : !x, !one -> !padded
  %windows = hlir.windows %x over [1] strides [3] dilations [2] : !x -> !windows
  %part = hlir.slice %x from [0, 0] step [1, 1] : !x -> !part
  %update_slice = hlir.update_slice %x, %part from [1, 1] step [2, 2] : !x, !part -> !x
  %image = hlir.reshape %x : !x -> !image
  %filter = hlir.constant f32[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0] : !filter
  %conv = hlir.conv %image, %filter strides [2, 1] dilations [1, 2] groups 2 : !image, !filter -> !map
  %scan = hlir.scan add %x axis 1 reverse exclusive : !x -> !x
  %sort = hlir.sort %x axis 0 : !x -> !x
  %argsort = hlir.argsort %x axis 1 descending : !x -> !top
  %iota = hlir.iota : !at
  %rows = hlir.constant i64[3, 0, -1, 1] : !rows
  %scatter = hlir.scatter %x, %rows, %x axis 0 combine add : !x, !rows, !x -> !x
  %check = hlir.check %mean, %reduce_any else ValueError "no element is positive" : !column, !flags -> !column
  func.return
    %reduce_sum, %reduce_prod, %reduce_min, %reduce_max, %mean, %argmin, %reduce_all, %reduce_any,
    %log_softmax, %layer_norm, %rms_norm, %batch_norm, %batch_norm_training, %transpose, %concat, %pad,
    %windows, %update_slice, %conv, %scan, %sort, %argsort, %iota, %scatter, %check
    : !column, !column, !column, !column, !column, !at, !flags, !flags, !x, !x, !x, !x, !x, !t, !tall,
    !padded, !windows, !x, !map, !x, !x, !top, !at, !x, !column
}
