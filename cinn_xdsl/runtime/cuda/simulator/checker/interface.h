// What Python gives the checker, and what it gets back. native.py has the same structures.
#pragma once

#include <cstdint>

using i64 = int64_t;
using u64 = uint64_t;
using u32 = uint32_t;

enum Access : i64 { READ, WRITE, ATOMIC };

enum Problem : i64 {
  NONE,
  // Races, by what is missing.
  NO_BARRIER,
  NO_SEMAPHORE,
  NO_FENCE_BEFORE,
  NO_FENCE_AFTER,
  AFTER_FENCE,
  // Single accesses.
  OUT_OF_BOUNDS,
  WILD_POINTER,
  READ_ONLY,
  MISALIGNED,
  NEVER_WRITTEN,
  BAD_INDEX,
  // Meetings. The detail is the state of the thread that does not come.
  BARRIER_MISSED,
  SHUFFLE_MISSED,
  NOT_IN_MASK,
  // The detail is the signal.
  SIGNAL,
  TOO_LONG,
  NO_MEMORY,
};

enum State : i64 { READY, AT_BARRIER, AT_SHUFFLE, RETURNED, ABSENT };

struct Party {
  i64 block, thread;
  Access access;
  const void* code;
  i64 line;
};

struct Fault {
  Problem problem;
  Party party, other;
  i64 region;  // Counts the buffers and then the shared variables. It is -1 for neither.
  i64 offset, bytes, detail;
  const char* type;
};

struct Buffer {
  char* data;
  char* defined;  // For each byte, whether anything has written it.
  i64 bytes;
  u64 address;
  i64 writable;
};

struct Span {
  char* start;
  i64 bytes;

  bool holds(const char* address, u64 size) const {
    u64 offset = u64(address) - u64(start);
    return offset < u64(bytes) && size <= bytes - offset;
  }
};

struct Launch {
  void (*enter)(const i64* arguments);
  i64 grid_x, grid_y, threads_x, threads_y;
  u64 seed;
  i64* arguments;  // The checker fills in the pointers, which come first.
  const Buffer* buffers;
  i64 buffer_count;
  const Span* shared;  // By address.
  i64 shared_count;
  Span constants;
};
