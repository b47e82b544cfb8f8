// Each elementwise op.

!f = !hlir.tensor<f32[4]>
!h = !hlir.tensor<f16[4]>
!i = !hlir.tensor<i64[4]>
!e = !hlir.tensor<i32[4]>
!u = !hlir.tensor<u8[4]>
!b = !hlir.tensor<bool[4]>

func.func @main(%x: !f, %y: !f, %i: !i, %j: !i) -> (
    !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f,
    !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f,
    !f, !f, !f, !f, !f, !i, !i, !i, !i, !i, !i, !i, !b, !b, !b, !b, !b, !b, !i, !u, !b, !e, !f, !f, !h
) attributes {cinn.outputs = [
    "abs", "neg", "sign", "acos", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh",
    "erf", "erfc", "exp", "exp2", "expm1", "floor", "log1p", "mantissa", "rint", "sin", "sinh",
    "spacing", "tan", "tanh", "trunc", "gelu", "gelu_tanh", "relu", "sigmoid", "silu", "acosh", "log",
    "log2", "log10", "sqrt", "add", "sub", "mul", "div", "floor_div", "fmax", "fmin", "fmod", "max",
    "min", "mod", "pow", "atan2", "copysign", "hypot", "logaddexp", "logaddexp2", "nextafter", "and",
    "or", "xor", "gcd", "lcm", "shift_left", "shift_right", "equal", "not_equal", "less", "less_equal",
    "greater", "greater_equal", "not", "popcount", "signbit", "exponent", "ldexp", "select", "cast"
]} {
  %abs = hlir.abs %x : !f
  %neg = hlir.neg %x : !f
  %sign = hlir.sign %x : !f
  %acos = hlir.acos %x : !f
  %asin = hlir.asin %x : !f
  %asinh = hlir.asinh %x : !f
  %atan = hlir.atan %x : !f
  %atanh = hlir.atanh %x : !f
  %cbrt = hlir.cbrt %x : !f
  %ceil = hlir.ceil %x : !f
  %cos = hlir.cos %x : !f
  %cosh = hlir.cosh %x : !f
  %erf = hlir.erf %x : !f
  %erfc = hlir.erfc %x : !f
  %exp = hlir.exp %x : !f
  %exp2 = hlir.exp2 %x : !f
  %expm1 = hlir.expm1 %x : !f
  %floor = hlir.floor %x : !f
  %log1p = hlir.log1p %x : !f
  %mantissa = hlir.mantissa %x : !f
  %rint = hlir.rint %x : !f
  %sin = hlir.sin %x : !f
  %sinh = hlir.sinh %x : !f
  %spacing = hlir.spacing %x : !f
  %tan = hlir.tan %x : !f
  %tanh = hlir.tanh %x : !f
  %trunc = hlir.trunc %x : !f
  %gelu = hlir.gelu %x : !f
  %gelu_tanh = hlir.gelu_tanh %x : !f
  %relu = hlir.relu %x : !f
  %sigmoid = hlir.sigmoid %x : !f
  %silu = hlir.silu %x : !f
  %acosh = hlir.acosh %y : !f
  %log = hlir.log %y : !f
  %log2 = hlir.log2 %y : !f
  %log10 = hlir.log10 %y : !f
  %sqrt = hlir.sqrt %y : !f
  %add = hlir.add %y, %x : !f
  %sub = hlir.sub %y, %x : !f
  %mul = hlir.mul %y, %x : !f
  %div = hlir.div %y, %x : !f
  %floor_div = hlir.floor_div %y, %x : !f
  %fmax = hlir.fmax %y, %x : !f
  %fmin = hlir.fmin %y, %x : !f
  %fmod = hlir.fmod %y, %x : !f
  %max = hlir.max %y, %x : !f
  %min = hlir.min %y, %x : !f
  %mod = hlir.mod %y, %x : !f
  %pow = hlir.pow %y, %x : !f
  %atan2 = hlir.atan2 %y, %x : !f
  %copysign = hlir.copysign %y, %x : !f
  %hypot = hlir.hypot %y, %x : !f
  %logaddexp = hlir.logaddexp %y, %x : !f
  %logaddexp2 = hlir.logaddexp2 %y, %x : !f
  %nextafter = hlir.nextafter %y, %x : !f
  %and = hlir.and %i, %j : !i
  %or = hlir.or %i, %j : !i
  %xor = hlir.xor %i, %j : !i
  %gcd = hlir.gcd %i, %j : !i
  %lcm = hlir.lcm %i, %j : !i
  %shift_left = hlir.shift_left %i, %j : !i
  %shift_right = hlir.shift_right %i, %j : !i
  %equal = hlir.equal %i, %j : !i -> !b
  %not_equal = hlir.not_equal %i, %j : !i -> !b
  %less = hlir.less %i, %j : !i -> !b
  %less_equal = hlir.less_equal %i, %j : !i -> !b
  %greater = hlir.greater %i, %j : !i -> !b
  %greater_equal = hlir.greater_equal %i, %j : !i -> !b
  %not = hlir.not %i : !i
  %popcount = hlir.popcount %i : !i -> !u
  %signbit = hlir.signbit %x : !f -> !b
  %exponent = hlir.exponent %x : !f -> !e
  %ldexp = hlir.ldexp %x, %j : !f, !i
  %select = hlir.select %less, %x, %y : !b, !f
  %cast = hlir.cast %x : !f -> !h
  func.return
    %abs, %neg, %sign, %acos, %asin, %asinh, %atan, %atanh, %cbrt, %ceil, %cos, %cosh, %erf, %erfc,
    %exp, %exp2, %expm1, %floor, %log1p, %mantissa, %rint, %sin, %sinh, %spacing, %tan, %tanh, %trunc,
    %gelu, %gelu_tanh, %relu, %sigmoid, %silu, %acosh, %log, %log2, %log10, %sqrt, %add, %sub, %mul,
    %div, %floor_div, %fmax, %fmin, %fmod, %max, %min, %mod, %pow, %atan2, %copysign, %hypot,
    %logaddexp, %logaddexp2, %nextafter, %and, %or, %xor, %gcd, %lcm, %shift_left, %shift_right, %equal,
    %not_equal, %less, %less_equal, %greater, %greater_equal, %not, %popcount, %signbit, %exponent,
    %ldexp, %select, %cast
    : !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f,
    !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f,
    !f, !f, !f, !f, !f, !i, !i, !i, !i, !i, !i, !i, !b, !b, !b, !b, !b, !b, !i, !u, !b, !e, !f, !f, !h
}
