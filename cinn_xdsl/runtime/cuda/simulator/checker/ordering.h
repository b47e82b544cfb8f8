// CUDA's ordering rules: whether an earlier access is sure to be visible to the running thread.
//
// Each block has a clock, which ticks at every barrier and fence. Within a block, an access is ordered once
// a barrier has followed it. Between blocks it takes a fence, an atomic, another atomic on the same word,
// and another fence. Where a barrier stands between two of these steps, different threads may take them.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "pages.h"

// Who made an access, and when. Zero is nobody.
struct Stamp {
  static constexpr int CLOCK_BITS = 28, THREAD_BITS = 10;
  static constexpr u64 MAX_BLOCKS = (u64(1) << (64 - CLOCK_BITS - THREAD_BITS)) - 1;

  u64 bits;

  static Stamp of(u64 block, u64 thread, u64 clock) {
    return {((block + 1) << THREAD_BITS | thread) << CLOCK_BITS | clock};
  }
  explicit operator bool() const { return bits; }
  u32 block() const { return (bits >> (CLOCK_BITS + THREAD_BITS)) - 1; }
  u32 thread() const { return bits >> CLOCK_BITS & ((1 << THREAD_BITS) - 1); }
  u32 clock() const { return bits & ((1 << CLOCK_BITS) - 1); }
  bool same_block(Stamp other) const { return !((bits ^ other.bits) >> (CLOCK_BITS + THREAD_BITS)); }
  bool same_thread(Stamp other) const { return !((bits ^ other.bits) >> CLOCK_BITS); }
};

struct Semaphore;

// For some semaphores, how many of their releases. This is a vector clock whose size does not grow with the
// grid, because all the releases of one semaphore are in one order.
class Knowledge {
 public:
  u32 of(const Semaphore* semaphore) const {
    for (auto& [known, count] : counts)
      if (known == semaphore) return count;
    return 0;
  }
  void add(const Semaphore* semaphore, u32 releases) {
    for (auto& [known, count] : counts)
      if (known == semaphore) return void(count = std::max(count, releases));
    counts.emplace_back(semaphore, releases);
  }
  void add(const Knowledge& other) {
    for (auto& [semaphore, count] : other.counts) add(semaphore, count);
  }
  void clear() { counts.clear(); }

 private:
  std::vector<std::pair<const Semaphore*, u32>> counts;
};

// A word that atomics have touched.
struct Semaphore {
  Stamp last{};
  u32 releases = 0;
  Knowledge inherited;  // What those who released it had acquired themselves.
};

// What a thread has learnt and done since the last barrier, or a block before it.
struct View {
  Knowledge seen;        // By an atomic.
  Knowledge acquired;    // By an atomic and then a fence.
  u32 fenced_epoch = 0;  // A fence has followed all that the block did before this time.

  void add(const View& other) {
    seen.add(other.seen);
    acquired.add(other.acquired);
    fenced_epoch = std::max(fenced_epoch, other.fenced_epoch);
  }
  void clear() {
    seen.clear();
    acquired.clear();
    fenced_epoch = 0;
  }
};

using FenceTimes = std::shared_ptr<const std::vector<u32>>;

// An atomic that follows a fence, and the accesses that it publishes.
struct Release {
  const Semaphore* semaphore;
  u32 number;
  u32 fenced_epoch;
  FenceTimes fences;  // Of each thread, as of the last barrier.
  u32 thread, own_fence;

  bool covers(Stamp stamp) const {
    u32 fence = stamp.thread() == thread ? own_fence : fences ? (*fences)[stamp.thread()] : 0;
    return stamp.clock() < std::max(fence, fenced_epoch);
  }
};

// What outlives the blocks of a launch.
struct History {
  std::deque<Semaphore> semaphores;
  // A block is here once it has made an atomic, even with no fence before it.
  std::unordered_map<u32, std::vector<Release>> releases;
};

class BlockOrder {
 public:
  void start(History& launch, u32 number, u32 threads) {
    history = &launch;
    block = number;
    clock = epoch = 0;
    if (ever_synchronised || views.size() != threads) {
      views.assign(threads, {});
      fences.assign(threads, 0);
      common.clear();
      fences_at_barrier.reset();
    }
    ever_synchronised = synchronised = false;
  }

  Stamp stamp(u32 thread) const { return Stamp::of(block, thread, clock); }

  bool ordered(Stamp earlier, Stamp now) const {
    if (!earlier || earlier.same_thread(now)) return true;
    if (earlier.same_block(now) && earlier.clock() < epoch) return true;
    return ever_synchronised && released(earlier, now, &View::acquired);
  }

  // For two accesses that are not ordered.
  Problem what_is_missing(Stamp earlier, Stamp now) const {
    if (earlier.same_block(now)) return NO_BARRIER;
    if (released(earlier, now, &View::seen)) return NO_FENCE_AFTER;
    auto found = history->releases.find(earlier.block());
    if (found == history->releases.end() || !history->releases.count(block)) return NO_SEMAPHORE;
    bool fenced = false;
    for (const Release& release : found->second) {
      if (release.covers(earlier)) return NO_SEMAPHORE;
      fenced |= release.covers(Stamp::of(earlier.block(), earlier.thread(), 0));
    }
    return fenced ? AFTER_FENCE : NO_FENCE_BEFORE;
  }

  void barrier() {
    epoch = tick();
    if (!std::exchange(synchronised, false)) return;
    for (View& view : views) {
      common.add(view);
      view.clear();
    }
    fences_at_barrier = std::make_shared<const std::vector<u32>>(fences);
  }

  void fence(u32 thread) {
    ever_synchronised = synchronised = true;
    View& view = views[thread];
    view.acquired.add(view.seen);
    view.acquired.add(common.seen);
    view.fenced_epoch = epoch;
    fences[thread] = tick();
    fenced_block = block;
  }

  void atomic(u32 thread, Semaphore& semaphore) {
    View& view = views[thread];
    std::vector<Release>& releases = history->releases[block];
    if (semaphore.releases) {
      ever_synchronised = synchronised = true;
      view.seen.add(&semaphore, semaphore.releases);
      view.seen.add(semaphore.inherited);
    }
    semaphore.last = stamp(thread);
    if (fenced_block != block) return;
    u32 fenced_epoch = std::max(view.fenced_epoch, common.fenced_epoch);
    releases.push_back(
        {&semaphore, semaphore.releases++, fenced_epoch, fences_at_barrier, thread, fences[thread]});
    semaphore.inherited.add(view.acquired);
    semaphore.inherited.add(common.acquired);
  }

 private:
  u32 tick() {
    if (++clock >> Stamp::CLOCK_BITS) fail(TOO_LONG);
    return clock;
  }

  __attribute__((noinline)) bool released(Stamp earlier, Stamp now, Knowledge View::*how) const {
    auto found = history->releases.find(earlier.block());
    if (found == history->releases.end()) return false;
    const Knowledge &own = views[now.thread()].*how, &shared = common.*how;
    for (const Release& release : found->second) {
      u32 known = std::max(own.of(release.semaphore), shared.of(release.semaphore));
      if (release.number < known && release.covers(earlier)) return true;
    }
    return false;
  }

  History* history;
  u32 block, clock;
  u32 epoch;  // The time of the last barrier.
  // Most blocks have no fence and no atomic, and these spare them the bookkeeping.
  bool synchronised = false, ever_synchronised = false;
  i64 fenced_block = -1;
  std::vector<View> views;
  View common;
  std::vector<u32> fences;  // The time of each thread's last.
  FenceTimes fences_at_barrier;
};
