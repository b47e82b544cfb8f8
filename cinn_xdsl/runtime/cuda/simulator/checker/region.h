// A buffer or a shared variable, with a record of who last wrote and read each part of it.
#pragma once

#include <cstring>

#include "ordering.h"

// An access that races with the current one, if the stamp is not zero.
struct Conflict {
  Stamp stamp;
  Access access;
};

class Region {
 public:
  Span span{};
  i64 number = -1;
  bool writable = true;
  // What was defined before the launch: every byte, or those marked here, or else none.
  bool all_defined = false;
  const char* defined = nullptr;

  bool is_defined(u64 offset, u64 bytes) const {
    if (all_defined) return true;
    for (u64 end = offset + bytes, next; offset < end; offset = next) {
      u64 cell = offset >> shift;
      next = std::min(end, (cell + 1) << shift);
      if (writes && writes[cell]) continue;
      if (!defined || memchr(defined + offset, 0, next - offset)) return false;
    }
    return true;
  }

  template <Access access>
  __attribute__((always_inline)) Conflict record(u64 offset, u64 bytes, const BlockOrder& order, Stamp now) {
    if ((offset | bytes) & ((1 << shift) - 1)) refine(__builtin_ctzll(offset | bytes));
    if (!writes) writes = Zeros<Stamp>(cells());
    if (access == READ && !reads) reads = Zeros<Readers>(cells());
    for (u64 cell = offset >> shift, end = (offset + bytes) >> shift; cell < end; ++cell) {
      if (!order.ordered(writes[cell], now)) return {writes[cell], WRITE};
      if (access == READ) {
        reads[cell].add(order, now);
        continue;
      }
      if (reads)
        for (Stamp reader : {reads[cell].first, reads[cell].second})
          if (!order.ordered(reader, now)) return {reader, READ};
      if (access == WRITE) writes[cell] = now;
    }
    if (access != ATOMIC && !semaphores.empty()) return against_atomics(offset, bytes, order, now);
    return {};
  }

  Semaphore& semaphore(u64 offset, History& history) {
    Semaphore*& found = semaphores[offset];
    return *(found ? found : found = &history.semaphores.emplace_back());
  }

  void mark_written(char* marks) const {
    if (!writes) return;
    for (u64 cell = 0, count = cells(); cell < count; ++cell) {
      u64 first = cell;
      while (cell < count && writes[cell]) ++cell;
      if (cell > first) memset(marks + (first << shift), 1, (cell - first) << shift);
    }
  }

  void forget() {
    writes.clear();
    reads.clear();
    if (!semaphores.empty()) semaphores.clear();
  }

 private:
  // Two readers that are not ordered stand for any number: a writer is at most one of them.
  struct Readers {
    Stamp first, second;

    void add(const BlockOrder& order, Stamp now) {
      if (order.ordered(first, now))
        first = now;
      // A reader in another block is worth more than one in this block, which a barrier will order.
      else if (!first.same_block(now) || second.same_block(now) || order.ordered(second, now))
        second = now;
    }
  };

  u64 cells() const { return (span.bytes >> shift) + 1; }

  // A cell is as wide as the narrowest access so far, so vectors cost one check and bytes are still exact.
  __attribute__((noinline)) void refine(int finer) {
    int split = shift - finer;
    shift = finer;
    if (writes) {
      Zeros<Stamp> coarse = std::exchange(writes, Zeros<Stamp>(cells()));
      for (u64 cell = 0; cell < cells(); ++cell)
        if (coarse[cell >> split]) writes[cell] = coarse[cell >> split];
    }
    if (reads) {
      Zeros<Readers> coarse = std::exchange(reads, Zeros<Readers>(cells()));
      for (u64 cell = 0; cell < cells(); ++cell)
        if (coarse[cell >> split].first) reads[cell] = coarse[cell >> split];
    }
  }

  // The atomics on a word are in one order, so an access that follows the last one follows them all.
  __attribute__((noinline)) Conflict against_atomics(u64 offset, u64 bytes, const BlockOrder& order,
                                                     Stamp now) const {
    for (u64 word = offset & -sizeof(u32); word < offset + bytes; word += sizeof(u32)) {
      auto found = semaphores.find(word);
      if (found == semaphores.end()) continue;
      if (!order.ordered(found->second->last, now)) return {found->second->last, ATOMIC};
    }
    return {};
  }

  int shift = 4;
  Zeros<Stamp> writes;
  Zeros<Readers> reads;  // Apart from the writes, since most outputs are never read.
  std::unordered_map<u64, Semaphore*> semaphores;
};
