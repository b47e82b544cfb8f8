"""The fixed parts of a file: what it asks of the compiler, and the helpers that kernels may call."""

from __future__ import annotations

OPENING = """\
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Each operation rounds once, as it is written. The math functions depend on that.
#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "this file needs IEEE arithmetic: build it without -ffast-math, and not for the x87"
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

// These misjudge masked lanes, or object to a harmless program such as `x == x`.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wbool-compare"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#endif"""

SIMD_OPENING = """\
#if !defined(__clang__) && __GNUC__ < 12
#error "this file needs the vector extensions of GCC 12 or later, or of Clang"
#endif
// A helper may serve only another processor's form of an operation.
#pragma GCC diagnostic ignored "-Wunused-function"
// No vector leaves this file, so it does not matter how they are passed.
#pragma GCC diagnostic ignored "-Wpsabi\""""

INLINE = """\
// Where the flags allow no registers this wide, inlined copies would take minutes to compile.
#if defined(__OPTIMIZE__) && (defined(__clang__) || __BIGGEST_ALIGNMENT__ >= {vector_bytes})
#define INLINE static inline __attribute__((always_inline))
#elif defined(__clang__)
#define INLINE static
#else
#define INLINE static __attribute__((noclone))
#endif"""

HELPERS = {
    "FOR_LANES": "#define FOR_LANES(count) for (int64_t lane = 0; lane < (count); ++lane)",
    "UNROLL": """\
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(count) PRAGMA(GCC unroll count)""",
    "CINN_TICK": """\
// A profiler may define this. It runs before the first launch, with 0, and after each, with its number.
#ifndef CINN_TICK
#define CINN_TICK(launches)
#endif""",
    "CINN_STOPS_AFTER": """\
// You may define this. If it is true between long launches or after an iteration, the call gives -3.
#ifndef CINN_INTERRUPTED
#define CINN_INTERRUPTED() 0
#endif
#ifndef CINN_STOPS_AFTER
#define CINN_STOPS_AFTER(work) ((void)(work), CINN_INTERRUPTED())
#endif""",
    "CINN_LAUNCH": """\
// Runs the blocks from 0 to `count`, in ranges. For a pool of your own, define CINN_LAUNCH as its name.
#ifdef CINN_LAUNCH
void CINN_LAUNCH(void (*task)(void *, int64_t, int64_t), void *context, int64_t count);
#else
static void CINN_LAUNCH(void (*task)(void *, int64_t, int64_t), void *context, int64_t count) {
#ifdef _OPENMP
    const int64_t step = count / 512 + 1;
    #pragma omp parallel for schedule(static) if (count > 1)
    for (int64_t begin = 0; begin < count; begin += step) {
        task(context, begin, count - begin < step ? count : begin + step);
    }
#else
    task(context, 0, count);
#endif
}
#endif""",
    "CINN_NATIVE": "#ifndef CINN_NATIVE\n#define CINN_NATIVE(name) name\n#endif",
    "least": "static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }",
    "most": "static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }",
    "floor_div": """\
// Rounds down, where C rounds towards zero. The divisor is positive.
static inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }""",
    "floor_mod": """\
static inline int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }""",
    "address": """\
// That of an element which need not exist, and to which a pointer could not be moved.
static inline void *address(const void *buffer, int64_t offset, size_t size) {
    return (void *)((uintptr_t)buffer + (uintptr_t)offset * size);
}""",
    "high_product": """\
static inline uint64_t high_product(uint64_t x, uint64_t y) {
    const uint64_t a = x >> 32, b = x & 0xFFFFFFFFu, c = y >> 32, d = y & 0xFFFFFFFFu;
    const uint64_t middle = a * d + (b * d >> 32);
    return a * c + (middle >> 32) + ((b * c + (middle & 0xFFFFFFFFu)) >> 32);
}""",
    "count_bits": """\
static inline uint64_t count_bits(uint64_t x) {
    x -= (x >> 1) & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + ((x >> 2) & 0x3333333333333333u);
    return (((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u) >> 56;
}""",
    "fail": """\
static inline void fail(int *status, int code) { *status = code > *status ? code : *status; }""",
    "fail_atomically": """\
// The greatest code wins, so the error does not depend on which thread came first.
static void fail_atomically(int *status, int code) {
    int seen = __atomic_load_n(status, __ATOMIC_RELAXED);
    while (seen < code &&
           !__atomic_compare_exchange_n(status, &seen, code, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}""",
    "arrive": """\
// Whether this block is the last of those that share the counter, which it then resets.
static inline bool arrive(int32_t *counter, int64_t arrivals) {
    const bool last = ++*counter == arrivals;
    if (last) *counter = 0;
    return last;
}""",
    "arrive_atomically": """\
// Publishes this block's stores, and is true in the last block to arrive, which then sees them all.
static inline bool arrive_atomically(int32_t *counter, int64_t arrivals) {
    const bool last = __atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL) == arrivals;
    if (last) *counter = 0;
    return last;
}""",
    "finish_streaming": """\
// Streaming stores are not ordered with the store that reports a thread done.
static inline void finish_streaming(void) {
#ifdef __SSE2__
    __builtin_ia32_sfence();
#endif
}""",
}
