// Conversions of 16-bit floats. They are here so that no module spends time compiling them.
#pragma once

#include "accesses.h"

// To the nearest, and to even on a tie. Every NaN becomes the GPU's one NaN.
template <int FRACTION_BITS> static uint16_t round_to(double value) {
  constexpr int BIAS = (1 << (14 - FRACTION_BITS)) - 1;
  constexpr u64 INFINITE = u64(2 * BIAS + 1) << FRACTION_BITS, ONE = u64(1) << 52;
  if (value != value) return 0x7fff;
  u64 bits = __builtin_bit_cast(u64, value), sign = bits >> 63 << 15;
  int exponent = int(bits >> 52 & 0x7ff) - 1023 + BIAS;
  int dropped = 52 - FRACTION_BITS + std::max(1 - exponent, 0);
  if (dropped > 53) return sign;
  u64 digits = ONE | (bits & (ONE - 1));
  u64 kept = (digits + (u64(1) << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
  // The leading one, and any carry from rounding, add themselves to the exponent.
  return sign | std::min((u64(std::max(exponent - 1, 0)) << FRACTION_BITS) + kept, INFINITE);
}

HOOK uint16_t cinn_round_to_half(double value) { return round_to<10>(value); }
HOOK uint16_t cinn_round_to_bfloat16(double value) { return round_to<7>(value); }

HOOK float cinn_widen_half(uint16_t bits) {
  u32 magnitude = bits & 0x7fff;
  if (magnitude > 0x7c00) return __builtin_bit_cast(float, 0x7fffffff);
  float value = magnitude == 0x7c00 ? __builtin_inff()
                : magnitude < 0x400 ? magnitude * 0x1p-24f
                                    : __builtin_bit_cast(float, (magnitude << 13) + ((127 - 15) << 23));
  return __builtin_bit_cast(float, __builtin_bit_cast(u32, value) | u32(bits >> 15) << 31);
}
