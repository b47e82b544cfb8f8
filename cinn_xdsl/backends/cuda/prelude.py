"""The fixed helpers that kernels call. A module gets those that it names."""

from __future__ import annotations

import re

_HELPERS = {
    "FOR_LANES": """\
// A vector is an array in one thread's registers.
#define FOR_LANES(count) _Pragma("unroll") for (int lane = 0; lane < (count); ++lane)
""",
    "Packed": """\
// What one instruction loads or stores.
template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH) Packed { T at[WIDTH]; };
""",
    "load_packed": """\
template <int WIDTH, class T, int LANES>
__device__ __forceinline__ void load_packed(T (&vector)[LANES], const T* from) {
    #pragma unroll
    for (int piece = 0; piece < LANES / WIDTH; ++piece) {
        const Packed<T, WIDTH> packed = reinterpret_cast<const Packed<T, WIDTH>*>(from)[piece];
        FOR_LANES(WIDTH) vector[piece * WIDTH + lane] = packed.at[lane];
    }
}
""",
    "store_packed": """\
template <int WIDTH, class T, int LANES>
__device__ __forceinline__ void store_packed(T* to, const T (&vector)[LANES]) {
    #pragma unroll
    for (int piece = 0; piece < LANES / WIDTH; ++piece) {
        Packed<T, WIDTH> packed;
        FOR_LANES(WIDTH) packed.at[lane] = vector[piece * WIDTH + lane];
        reinterpret_cast<Packed<T, WIDTH>*>(to)[piece] = packed;
    }
}
""",
    "floor_div": """\
// Rounds down, where C rounds towards zero. The divisor is positive.
template <class T> __device__ __forceinline__ T floor_div(T a, T b) { return a / b - (a % b < 0); }
""",
    "floor_mod": """\
template <class T> __device__ __forceinline__ T floor_mod(T a, T b) { return a % b + (a % b < 0 ? b : 0); }
""",
    "update_semaphore": """\
// Publishes this block's stores, and is true in the last block to arrive, which then sees them all.
// The barriers extend the first thread's fences to the whole block.
__device__ __forceinline__ bool update_semaphore(int* counter, unsigned arrivals) {
    bool last = false;
    __syncthreads();
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        __threadfence();
        // The last arrival wraps the counter to 0, ready for the next launch.
        last = atomicInc(reinterpret_cast<unsigned*>(counter), arrivals - 1) == arrivals - 1;
        if (last) __threadfence();
    }
    return __syncthreads_or(last);
}
""",
}

PRELUDE_NAMES = tuple(_HELPERS)


def prelude_for(source: str) -> list[str]:
    """Each helper comes before those that use it."""
    needed: list[str] = []
    for name, text in reversed(_HELPERS.items()):
        if any(re.search(rf"\b{name}\b", user) for user in (source, *needed)):
            needed.insert(0, text)
    return needed
