// Where a kernel's global and shared memory is, and which region an address belongs to.
#pragma once

#include "region.h"

// The kernel works on a copy of each buffer, in the middle of a huge window of its own. So an address tells
// which pointer it came from, even if the buffers are neighbours in an arena, and a failure changes nothing.
class GlobalMemory {
 public:
  ~GlobalMemory() {
    if (start) munmap(start, u64(regions.size()) << shift);
  }

  void copy_in(const Launch& launch) {
    regions.resize(launch.buffer_count);
    if (regions.empty()) return;
    // Smaller windows will do where address space is limited.
    while (!(start = map_pages(u64(regions.size()) << shift, PROT_NONE)))
      if (--shift < 24) fail(NO_MEMORY);
    for (u64 number = 0; number < regions.size(); ++number) {
      const Buffer& buffer = launch.buffers[number];
      u64 half = u64(1) << (shift - 1), misalignment = buffer.address % 256;
      char* middle = start + (number << shift) + half;
      u64 bytes = misalignment + buffer.bytes + 1;
      if (bytes > half || mprotect(middle, bytes, PROT_READ | PROT_WRITE)) fail(NO_MEMORY);
      prefer_huge_pages(middle, bytes);
      Region& region = regions[number];
      region.span = {middle + misalignment, buffer.bytes};
      region.number = number;
      region.writable = buffer.writable;
      region.defined = buffer.defined;
      region.all_defined = !buffer.bytes || !memchr(buffer.defined, 0, buffer.bytes);
      if (buffer.bytes) memcpy(region.span.start, buffer.data, buffer.bytes);
      launch.arguments[number] = i64(region.span.start);
    }
  }

  void copy_out(const Launch& launch) const {
    for (const Region& region : regions) {
      const Buffer& buffer = launch.buffers[region.number];
      if (!region.writable || !buffer.bytes) continue;
      memcpy(buffer.data, region.span.start, buffer.bytes);
      if (!region.all_defined) region.mark_written(buffer.defined);
    }
  }

  Region* find(const char* address) {
    u64 number = (u64(address) - u64(start)) >> shift;
    return number < regions.size() ? &regions[number] : nullptr;
  }

 private:
  char* start = nullptr;
  int shift = 37;  // No 32-bit index leaves such a window.
  std::vector<Region> regions;
};

// A shared variable is a static one to the host's compiler, so the resident blocks take turns in it.
class SharedMemory {
 public:
  void start(const Launch& current) {
    launch = &current;
    variables.resize(launch->shared_count);
    for (Variable* variable : used) variable->used = false;
    used.clear();
  }

  Region* find(const char* address) {
    if (variables.empty()) return nullptr;
    // The end of the slot before is closer to this variable than to any other.
    u64 number = (u64(address) - u64(launch->shared->start) + CINN_SHARED_SLOT / 8) / CINN_SHARED_SLOT;
    if (number >= variables.size()) return nullptr;
    if (!variables[number].used) first_use(number);
    return &variables[number].region;
  }

  void save() {
    for (Variable* variable : used) {
      Span span = variable->region.span;
      variable->saved.assign(span.start, span.start + span.bytes);
    }
  }

  void restore() const {
    for (Variable* variable : used)
      memcpy(variable->region.span.start, variable->saved.data(), variable->saved.size());
  }

 private:
  struct Variable {
    Region region;
    bool used = false;
    std::vector<char> saved;
  };

  __attribute__((noinline)) void first_use(u64 number) {
    Variable& variable = variables[number];
    variable.used = true;
    used.push_back(&variable);
    Region& region = variable.region;
    region.span = launch->shared[number];
    region.number = launch->buffer_count + number;
    region.forget();
    memset(region.span.start, 0xff, region.span.bytes);
  }

  const Launch* launch;
  std::vector<Variable> variables;
  std::vector<Variable*> used;
};
