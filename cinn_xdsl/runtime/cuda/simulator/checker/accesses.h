// The checks on each access, and the hooks through which instrumented code asks for them.
#pragma once

#include "scheduler.h"

#define HOOK extern "C" EXPORT
#define CALLER __builtin_return_address(0)

// A stamp has no room for the place in the code. After a race, the launch runs again and watches for it.
struct Watch {
  Conflict conflict;
  i64 region;
  u64 offset, bytes;
  const void* code;
};
static Watch watch;

__attribute__((always_inline)) static inline Region* region_of(const char* address) {
  Region* region = run->global.find(address);
  return region ? region : block->shared.find(address);
}

static Fault fault_at(const char* address, u64 bytes, Access access, const void* code) {
  Region* region = region_of(address);
  Fault fault{NONE, {block->number, thread->number, access, code}};
  fault.region = region ? region->number : -1;
  fault.offset = u64(address) - u64(region ? region->span.start : nullptr);
  fault.bytes = bytes;
  return fault;
}

[[noreturn]] __attribute__((cold, noinline)) static void refuse(Problem problem, const char* address,
                                                                u64 bytes, Access access, const void* code) {
  run->fault = fault_at(address, bytes, access, code);
  fail(problem);
}

[[noreturn]] __attribute__((cold, noinline)) static void race(Conflict conflict, const char* address,
                                                              u64 bytes, Access access, const void* code) {
  Fault& fault = run->fault = fault_at(address, bytes, access, code);
  fault.other = {conflict.stamp.block(), conflict.stamp.thread(), conflict.access, watch.code};
  watch = {conflict, fault.region, u64(fault.offset), bytes};
  fail(block->order.what_is_missing(conflict.stamp, now));
}

__attribute__((cold, noinline)) static void note_undefined(const char* address, u64 bytes, Access access,
                                                           const void* code) {
  if (run->undefined_read.problem) return;
  run->undefined_read = fault_at(address, bytes, access, code);
  run->undefined_read.problem = NEVER_WRITTEN;
}

template <Access access>
__attribute__((noinline)) static void check_order(Region& region, const char* address, u64 bytes,
                                                  const void* code) {
  u64 offset = address - region.span.start;
  if (access != READ && !region.writable) refuse(READ_ONLY, address, bytes, access, code);
  if (region.writable) {
    Conflict conflict = region.record<access>(offset, bytes, block->order, now);
    if (conflict.stamp) race(conflict, address, bytes, access, code);
  }
  if (access != WRITE && !region.is_defined(offset, bytes)) note_undefined(address, bytes, access, code);
  if (watch.conflict.stamp.bits == now.bits && watch.conflict.access == access &&
      watch.region == region.number && offset < watch.offset + watch.bytes && watch.offset < offset + bytes)
    watch.code = code;
}

template <Access access>
__attribute__((always_inline)) inline void check(const char* address, u64 bytes, const void* code) {
  Region* region = region_of(address);
  if (!region || !region->span.holds(address, bytes)) {
    if (stack.holds(address, bytes) && access != ATOMIC) return;
    if (run->launch.constants.holds(address, bytes) && access == READ) return;
    refuse(region ? OUT_OF_BOUNDS : WILD_POINTER, address, bytes, access, code);
  }
  // An input cannot race, since nothing writes it.
  if (access == READ && !region->writable && region->all_defined) return;
  check_order<access>(*region, address, bytes, code);
}

#define SIZED_HOOKS(bytes)                                                             \
  HOOK void __tsan_read##bytes(char* address) { check<READ>(address, bytes, CALLER); } \
  HOOK void __tsan_write##bytes(char* address) { check<WRITE>(address, bytes, CALLER); }
SIZED_HOOKS(1)
SIZED_HOOKS(2)
SIZED_HOOKS(4)
SIZED_HOOKS(8)
SIZED_HOOKS(16)
HOOK void __tsan_read_range(char* address, u64 bytes) { check<READ>(address, bytes, CALLER); }
HOOK void __tsan_write_range(char* address, u64 bytes) { check<WRITE>(address, bytes, CALLER); }
HOOK void __tsan_init() {}

// What -fsanitize=alignment and -fsanitize=bounds say about a failed check.
struct SourcePlace {
  const char* file;
  u32 line, column;
};
struct TypeDescription {
  uint16_t kind, info;
  char name[1];
};
struct PointerCheck {
  SourcePlace place;
  const TypeDescription* type;
  uint8_t log_alignment, use;
};
struct IndexCheck {
  SourcePlace place;
  const TypeDescription *array, *index;
};

HOOK void __ubsan_handle_type_mismatch_v1_abort(const PointerCheck* what, char* address) {
  run->fault = fault_at(address, 1 << what->log_alignment, READ, CALLER);
  run->fault.party.line = what->place.line;
  fail(MISALIGNED);
}

HOOK void __ubsan_handle_out_of_bounds_abort(const IndexCheck* what, u64 index) {
  bool is_signed = what->index->info & 1;
  int unused_bits = 64 - (1 << (what->index->info >> 1));
  run->fault.party = {block->number, thread->number, READ, CALLER, what->place.line};
  run->fault.offset = is_signed ? i64(index << unused_bits) >> unused_bits : index;
  run->fault.detail = what->place.column;
  run->fault.type = what->array->name;
  fail(BAD_INDEX);
}

HOOK int cinn_barrier(int vote, int line) { return barrier(vote, CALLER, line); }

HOOK u64 cinn_shuffle(u32 mask, u64 bits, int source, int line) {
  return shuffle(mask, bits, source, CALLER, line);
}

HOOK void cinn_fence() {
  block->order.fence(thread->number);
  now = block->order.stamp(thread->number);
}

HOOK void cinn_atomic(char* address, int bytes) {
  give_way();
  if (u64(address) % bytes) refuse(MISALIGNED, address, bytes, ATOMIC, CALLER);
  check<ATOMIC>(address, bytes, CALLER);
  Region& region = *region_of(address);
  block->order.atomic(thread->number, region.semaphore(address - region.span.start, run->history));
}
