// Stands in for NVIDIA's header, which the host's compiler cannot read without the whole toolkit.
#pragma once

struct __nv_bfloat16 {
  unsigned short bits;
};

extern "C" __attribute__((const)) unsigned short cinn_round_to_bfloat16(double value);

__forceinline__ unsigned short __bfloat16_as_ushort(__nv_bfloat16 x) { return x.bits; }
__forceinline__ short __bfloat16_as_short(__nv_bfloat16 x) { return x.bits; }
__forceinline__ __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits) { return {bits}; }
__forceinline__ __nv_bfloat16 __short_as_bfloat16(short bits) { return {(unsigned short)bits}; }
__forceinline__ float __bfloat162float(__nv_bfloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
__forceinline__ __nv_bfloat16 __double2bfloat16(double x) { return {cinn_round_to_bfloat16(x)}; }
__forceinline__ __nv_bfloat16 __float2bfloat16_rn(float x) { return __double2bfloat16(x); }
__forceinline__ __nv_bfloat16 __float2bfloat16(float x) { return __double2bfloat16(x); }
