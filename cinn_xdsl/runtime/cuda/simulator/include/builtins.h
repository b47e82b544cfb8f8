// What CUDA C has without an #include, for the host's compiler. It includes nothing, since every module
// pays for parsing it.
#pragma once

#define __host__
#define __device__
// GCC does not instrument a struct that a call passes or returns, so only __noinline__ calls remain.
#define __global__ __attribute__((flatten))
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __restrict__
#define __align__(bytes) __attribute__((aligned(bytes)))
// The alignment gives each variable a slot of its own, which is larger than any variable can be.
#define __shared__ static __attribute__((used, aligned(CINN_SHARED_SLOT)))

struct uint3 {
  unsigned x, y, z;
};

extern "C" {
// The checker sets these whenever it changes threads. As constants, they are not instrumented.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
int cinn_barrier(int vote, int line);
void cinn_fence();
void cinn_atomic(void* address, int bytes);
unsigned long long cinn_shuffle(unsigned mask, unsigned long long bits, int source, int line);
}

constexpr int warpSize = 32;

namespace cinn_sim {

template <class To, class From> __forceinline__ To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

__forceinline__ int lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % warpSize; }

template <class T> __forceinline__ T shuffle(unsigned mask, T value, int source, int line) {
  if constexpr (sizeof(T) == 8)
    return bits_as<T>(cinn_shuffle(mask, bits_as<unsigned long long>(value), source, line));
  else
    return bits_as<T>(unsigned(cinn_shuffle(mask, bits_as<unsigned>(value), source, line)));
}

// An atomic's own load and store, which must not be checked as plain ones.
template <class T> __attribute__((noipa, no_sanitize("thread"))) T peek(T* address) { return *address; }
template <class T> __attribute__((noipa, no_sanitize("thread"))) void poke(T* address, T value) {
  *address = value;
}

template <class T> constexpr char parameter_kind = '?';
template <class T> constexpr char parameter_kind<T*> = 'p';
template <> constexpr char parameter_kind<long long> = 'i';

// What the loader reads of each kernel.
struct Kernel {
  void (*enter)(const long long* arguments);
  const char* parameters;
  long long max_threads;
};

template <auto kernel> struct Entry;
template <class... Parameters, void (*kernel)(Parameters...)> struct Entry<kernel> {
  static constexpr char parameters[] = {parameter_kind<Parameters>..., 0};

  template <int... index> struct Spread {
    __attribute__((no_sanitize("thread", "undefined"))) static void enter(const long long* arguments) {
      kernel((Parameters)arguments[index]...);
    }
  };

  static constexpr Kernel describe(long long max_threads = 0, int = 0, int = 0) {
    return {Spread<__integer_pack(int(sizeof...(Parameters)))...>::enter, parameters, max_threads};
  }
};

}  // namespace cinn_sim

// The line tells barriers apart. An address would not, because the compiler copies and merges calls.
#define CINN_LINE int line = __builtin_LINE()

__forceinline__ void __syncthreads(CINN_LINE) { cinn_barrier(0, line); }
__forceinline__ int __syncthreads_count(int vote, CINN_LINE) { return cinn_barrier(vote != 0, line); }
__forceinline__ int __syncthreads_or(int vote, CINN_LINE) { return cinn_barrier(vote != 0, line) != 0; }
__forceinline__ int __syncthreads_and(int vote, CINN_LINE) { return cinn_barrier(vote == 0, line) == 0; }
__forceinline__ void __threadfence() { cinn_fence(); }

#define CINN_SHUFFLES(T)                                                                                   \
  __forceinline__ T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, CINN_LINE) {     \
    return cinn_sim::shuffle(mask, value, (cinn_sim::lane() & -width) | (source & (width - 1)), line);     \
  }                                                                                                        \
  __forceinline__ T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = warpSize,            \
                                     CINN_LINE) {                                                          \
    int lane = cinn_sim::lane(), source = lane + by % warpSize;                                            \
    return cinn_sim::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, line);           \
  }                                                                                                        \
  __forceinline__ T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = warpSize, CINN_LINE) { \
    int lane = cinn_sim::lane(), source = lane - int(by % warpSize);                                       \
    return cinn_sim::shuffle(mask, value, source >= (lane & -width) ? source : lane, line);                \
  }                                                                                                        \
  __forceinline__ T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize, CINN_LINE) {   \
    int lane = cinn_sim::lane(), source = lane ^ (flip & (warpSize - 1));                                  \
    return cinn_sim::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, line);           \
  }
CINN_SHUFFLES(int)
CINN_SHUFFLES(unsigned)
CINN_SHUFFLES(long long)
CINN_SHUFFLES(unsigned long long)
CINN_SHUFFLES(float)
CINN_SHUFFLES(double)

#define CINN_MIN_MAX(Result, A, B)                                               \
  __forceinline__ Result min(A a, B b) { return (Result)b < (Result)a ? b : a; } \
  __forceinline__ Result max(A a, B b) { return (Result)a < (Result)b ? b : a; }
#define CINN_SIGNED_AND_UNSIGNED(T)       \
  CINN_MIN_MAX(T, T, T)                   \
  CINN_MIN_MAX(unsigned T, unsigned T, T) \
  CINN_MIN_MAX(unsigned T, T, unsigned T) \
  CINN_MIN_MAX(unsigned T, unsigned T, unsigned T)
CINN_SIGNED_AND_UNSIGNED(int)
CINN_SIGNED_AND_UNSIGNED(long long)

#define CINN_ATOMIC(name, T, result)            \
  __forceinline__ T name(T* address, T value) { \
    cinn_atomic(address, sizeof(T));            \
    T old = cinn_sim::peek(address);            \
    cinn_sim::poke<T>(address, result);         \
    return old;                                 \
  }
#define CINN_ATOMICS(T)                      \
  CINN_ATOMIC(atomicAdd, T, old + value)     \
  CINN_ATOMIC(atomicExch, T, value)          \
  CINN_ATOMIC(atomicMin, T, min(old, value)) \
  CINN_ATOMIC(atomicMax, T, max(old, value))
CINN_ATOMICS(int)
CINN_ATOMICS(unsigned)
CINN_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)

// Only functions with one right answer are here. The host's `expf` would not be the GPU's.
#define CINN_EXACT(name)                                                    \
  __forceinline__ float name##f(float x) { return __builtin_##name##f(x); } \
  __forceinline__ float name(float x) { return __builtin_##name##f(x); }    \
  __forceinline__ double name(double x) { return __builtin_##name(x); }
#define CINN_EXACT_BINARY(name)                                                         \
  __forceinline__ float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  __forceinline__ float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  __forceinline__ double name(double x, double y) { return __builtin_##name(x, y); }
CINN_EXACT(sqrt)
CINN_EXACT(fabs)
CINN_EXACT(floor)
CINN_EXACT(ceil)
CINN_EXACT(trunc)
CINN_EXACT(rint)
CINN_EXACT_BINARY(copysign)
CINN_EXACT_BINARY(fmod)

__forceinline__ float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__forceinline__ float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__forceinline__ double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
__forceinline__ float __fmaf_rn(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__forceinline__ double __fma_rn(double x, double y, double z) { return __builtin_fma(x, y, z); }

// Nothing here is contracted or approximate, so these are the plain operations.
#define CINN_ROUNDED(name, operation)                                              \
  __forceinline__ float __f##name##_rn(float x, float y) { return x operation y; } \
  __forceinline__ double __d##name##_rn(double x, double y) { return x operation y; }
CINN_ROUNDED(add, +)
CINN_ROUNDED(sub, -)
CINN_ROUNDED(mul, *)
CINN_ROUNDED(div, /)

#define CINN_BITS(name, To, From) \
  __forceinline__ To name(From value) { return __builtin_bit_cast(To, value); }
CINN_BITS(__float_as_uint, unsigned, float)
CINN_BITS(__uint_as_float, float, unsigned)
CINN_BITS(__float_as_int, int, float)
CINN_BITS(__int_as_float, float, int)
CINN_BITS(__double_as_longlong, long long, double)
CINN_BITS(__longlong_as_double, double, long long)

__forceinline__ int __popc(unsigned x) { return __builtin_popcount(x); }
__forceinline__ int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__forceinline__ int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__forceinline__ int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__forceinline__ unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
__forceinline__ unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}
