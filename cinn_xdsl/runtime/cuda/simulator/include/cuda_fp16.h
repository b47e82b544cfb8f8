// Stands in for NVIDIA's header, which the host's compiler cannot read without the whole toolkit.
#pragma once

struct __half {
  unsigned short bits;
};

extern "C" __attribute__((const)) float cinn_widen_half(unsigned short bits);
extern "C" __attribute__((const)) unsigned short cinn_round_to_half(double value);

__forceinline__ unsigned short __half_as_ushort(__half x) { return x.bits; }
__forceinline__ short __half_as_short(__half x) { return x.bits; }
__forceinline__ __half __ushort_as_half(unsigned short bits) { return {bits}; }
__forceinline__ __half __short_as_half(short bits) { return {(unsigned short)bits}; }
__forceinline__ float __half2float(__half x) { return cinn_widen_half(x.bits); }
__forceinline__ __half __double2half(double x) { return {cinn_round_to_half(x)}; }
__forceinline__ __half __float2half_rn(float x) { return __double2half(x); }
__forceinline__ __half __float2half(float x) { return __double2half(x); }
