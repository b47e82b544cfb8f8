// Zeroed memory that costs nothing until it is touched.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <utility>

#include "interface.h"

// Ends the launch. The scheduler defines it.
[[noreturn]] static void fail(Problem problem);

constexpr u64 HUGE_PAGE = 2 << 20;

static char* map_pages(u64 bytes, int protection) {
  void* start = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<char*>(start);
}

// Page faults would otherwise take longer than the checks.
static void prefer_huge_pages(char* start, u64 bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes >= HUGE_PAGE) madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

template <class T> class Zeros {
 public:
  Zeros() = default;
  explicit Zeros(u64 count) : bytes(count * sizeof(T)) {
    start = mapped() ? map_pages(bytes, PROT_READ | PROT_WRITE) : static_cast<char*>(calloc(bytes + 1, 1));
    if (!start) fail(NO_MEMORY);
    prefer_huge_pages(start, bytes);
  }
  Zeros(Zeros&& other) { *this = std::move(other); }
  Zeros& operator=(Zeros&& other) {
    std::swap(start, other.start);
    std::swap(bytes, other.bytes);
    return *this;
  }
  ~Zeros() { mapped() ? void(munmap(start, bytes)) : free(start); }

  explicit operator bool() const { return start; }
  T& operator[](u64 index) const { return reinterpret_cast<T*>(start)[index]; }
  void clear() {
    if (start) __builtin_memset(start, 0, bytes);
  }

 private:
  bool mapped() const { return bytes >= HUGE_PAGE; }

  char* start = nullptr;
  u64 bytes = 0;
};
