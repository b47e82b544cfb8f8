// Runs the threads of a grid, one at a time and in a seeded order, and makes them meet.
#pragma once

#include <numeric>

#include "fiber.h"
#include "memory.h"

struct uint3 {
  unsigned x, y, z;
};

#define EXPORT __attribute__((visibility("default")))
EXPORT uint3 threadIdx, blockIdx, blockDim, gridDim;

constexpr u32 WARP = 32, MAX_THREADS = 1024;
// Enough to interleave, and few enough for their stacks to stay in the cache.
constexpr u32 RESIDENT_BLOCKS = 3;

// Seed 0 keeps things in order, 1 reverses them, and any other shuffles them.
class Chance {
 public:
  explicit Chance(u64 seed) : seed(seed), state(seed) {}

  bool shuffles() const { return seed > 1; }

  u32 below(u32 limit) {
    // SplitMix64, so that a seed means the same with every C++ library.
    u64 bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits >> 32) * limit >> 32;
  }

  void arrange(u32* numbers, u32 count) {
    std::iota(numbers, numbers + count, 0);
    if (seed == 1) std::reverse(numbers, numbers + count);
    if (shuffles())
      for (u32 left = count; left > 1; --left) std::swap(numbers[left - 1], numbers[below(left)]);
  }

 private:
  u64 seed, state;
};

struct Thread {
  u32 number;
  uint3 index;
  State state;
  Fiber* fiber;
  // Where it waits.
  const void* code;
  int line;
  // Its part in a shuffle.
  u32 mask, source;
  u64 offered, received;
};

class ReadyQueue {
 public:
  void push_front(Thread* thread) { ring[--front % MAX_THREADS] = thread; }
  void push_back(Thread* thread) { ring[back++ % MAX_THREADS] = thread; }
  Thread* pop() { return empty() ? nullptr : ring[front++ % MAX_THREADS]; }
  bool empty() const { return front == back; }

 private:
  Thread* ring[MAX_THREADS];
  u32 front = 0, back = 0;
};

struct Block {
  u32 number;
  std::vector<Thread> threads;
  ReadyQueue ready;
  u32 returned, votes, last_votes;
  u32 shuffling[MAX_THREADS / WARP] = {};  // The lanes of each warp that wait at a shuffle.
  BlockOrder order;
  SharedMemory shared;
};

// One attempt at a launch.
struct Run {
  explicit Run(const Launch& launch) : launch(launch), chance(launch.seed) {}

  const Launch& launch;
  Chance chance;
  GlobalMemory global;
  History history;
  std::vector<u32> block_order;
  Block blocks[RESIDENT_BLOCKS];
  Fault fault{.region = -1};
  // A read of what nothing wrote is often half of a race, which explains it better. So it waits here.
  Fault undefined_read{};
};

static void run_threads();

static Run* run;
static Block* block;
static Thread* thread;
static Stamp now;
static Span stack;
static Fibers fibers(run_threads);
static Context caller, scheduler;

static Party party_of(const Thread& who) { return {block->number, who.number, READ, who.code, who.line}; }

static void fail(Problem problem) {
  run->fault.problem = problem;
  Context abandoned;
  abandoned.switch_to(caller);
  __builtin_unreachable();
}

static void become(Thread* next) {
  thread = next;
  threadIdx = next->index;
  now = block->order.stamp(next->number);
  stack = next->fiber->stack;
}

// Continues with a thread of the same block, or with the scheduler if there is none.
static void leave(Context& from, Thread* next) {
  if (!next) return from.switch_to(scheduler);
  if (!next->fiber) next->fiber = fibers.take();
  become(next);
  from.switch_to(next->fiber->context);
}

static void run_threads() {
  for (;;) {
    run->launch.enter(run->launch.arguments);
    thread->state = RETURNED;
    ++block->returned;
    Fiber* fiber = thread->fiber;
    Thread* next = block->ready.pop();
    if (next && !next->fiber) {
      next->fiber = fiber;
      become(next);
    } else {
      fibers.give_back(fiber);
      leave(fiber->context, next);
    }
  }
}

static void wait(State state) {
  thread->state = state;
  leave(thread->fiber->context, block->ready.pop());
}

// Lets the other threads and blocks go first, so that one which polls does not starve them.
static void give_way() {
  block->ready.push_back(thread);
  leave(thread->fiber->context, nullptr);
}

[[noreturn]] static void missed(Problem problem, const Thread& waiting, u32 missing) {
  run->fault.party = party_of(waiting);
  bool exists = missing < block->threads.size();
  run->fault.other = exists ? party_of(block->threads[missing]) : Party{block->number, missing};
  run->fault.detail = exists ? block->threads[missing].state : ABSENT;
  fail(problem);
}

static int barrier(int vote, const void* code, int line) {
  thread->code = code;
  thread->line = line;
  block->votes += vote;
  wait(AT_BARRIER);
  return block->last_votes;
}

// The first lane that `waiting` names and that is not at the same shuffle, or WARP.
static u32 missing_lane(const Thread& waiting) {
  u32 first = waiting.number & -WARP;
  for (u32 lanes = waiting.mask; lanes; lanes &= lanes - 1) {
    u32 lane = __builtin_ctz(lanes);
    if (first + lane >= block->threads.size()) return lane;
    const Thread& other = block->threads[first + lane];
    if (other.state != AT_SHUFFLE || other.mask != waiting.mask || other.line != waiting.line) return lane;
  }
  return WARP;
}

static u64 shuffle(u32 mask, u64 bits, u32 source, const void* code, int line) {
  Thread& self = *thread;
  u32 lane = self.number % WARP, &shuffling = block->shuffling[self.number / WARP];
  self.code = code;
  self.line = line;
  self.mask = mask;
  self.source = source % WARP;
  self.offered = bits;
  self.state = AT_SHUFFLE;
  if (!(mask >> lane & 1)) missed(NOT_IN_MASK, self, self.number);
  shuffling |= 1u << lane;
  if ((shuffling & mask) != mask || missing_lane(self) != WARP) {
    wait(AT_SHUFFLE);
    return self.received;
  }
  shuffling &= ~mask;
  Thread* warp = &self - lane;
  for (u32 lanes = mask; lanes; lanes &= lanes - 1) {
    Thread& other = warp[__builtin_ctz(lanes)];
    // CUDA leaves undefined what a lane outside the mask gives. Kernels may ask, if they ignore the answer.
    other.received = mask >> other.source & 1 ? warp[other.source].offered : ~u64(0);
    other.state = READY;
    // A warp runs as far ahead of the others as it can.
    if (&other != &self) block->ready.push_front(&other);
  }
  return self.received;
}

static void make_all_ready(Block& whole) {
  u32 count = whole.threads.size(), warp_count = (count + WARP - 1) / WARP;
  u32 warps[MAX_THREADS / WARP], lanes[WARP];
  run->chance.arrange(warps, warp_count);
  run->chance.arrange(lanes, WARP);
  for (u32 turn = 0; turn < warp_count; ++turn)
    for (u32 lane : lanes)
      if (u32 number = warps[turn] * WARP + lane; number < count) {
        whole.threads[number].state = READY;
        whole.ready.push_back(&whole.threads[number]);
      }
}

static void start_block(Block& fresh, u32 number) {
  u32 count = blockDim.x * blockDim.y;
  for (u32 next = fresh.threads.size(); next < count; ++next)
    fresh.threads.push_back({next, {next % blockDim.x, next / blockDim.x, 0}});
  for (Thread& each : fresh.threads) each.fiber = nullptr;
  fresh.number = number;
  fresh.returned = fresh.votes = 0;
  fresh.order.start(run->history, number, count);
  fresh.shared.start(run->launch);
  make_all_ready(fresh);
}

// No thread of the block can run. That is right only if they are all at one barrier.
static void pass_barrier() {
  const Thread* first = nullptr;
  for (const Thread& each : block->threads) {
    if (each.state == AT_SHUFFLE) missed(SHUFFLE_MISSED, each, (each.number & -WARP) + missing_lane(each));
    if (each.state == AT_BARRIER && !first) first = &each;
  }
  for (const Thread& each : block->threads)
    if (each.state != AT_BARRIER || each.line != first->line) missed(BARRIER_MISSED, *first, each.number);
  block->last_votes = std::exchange(block->votes, 0);
  block->order.barrier();
  make_all_ready(*block);
}

// Runs a block up to its next barrier or atomic. Returns whether it has ended.
static bool advance(Block& next) {
  if (block != &next) {
    if (block) block->shared.save();
    next.shared.restore();
    block = &next;
  }
  blockIdx = {block->number % gridDim.x, block->number / gridDim.x, 0};
  leave(scheduler, block->ready.pop());
  if (block->returned == block->threads.size()) return true;
  if (block->ready.empty()) pass_barrier();
  return false;
}

static void run_grid() {
  const Launch& launch = run->launch;
  gridDim = {unsigned(launch.grid_x), unsigned(launch.grid_y), 1};
  blockDim = {unsigned(launch.threads_x), unsigned(launch.threads_y), 1};
  u64 count = launch.grid_x * launch.grid_y, started = 0;
  if (count > Stamp::MAX_BLOCKS) fail(TOO_LONG);
  run->block_order.resize(count);
  run->chance.arrange(run->block_order.data(), count);

  Block* resident[RESIDENT_BLOCKS];
  u32 residents = 0;
  for (; residents < std::min<u64>(count, RESIDENT_BLOCKS); ++residents)
    start_block(*(resident[residents] = &run->blocks[residents]), run->block_order[started++]);
  block = nullptr;
  while (residents) {
    u32 turn = run->chance.shuffles() ? run->chance.below(residents) : 0;
    std::rotate(resident + turn, resident + turn + 1, resident + residents);
    if (!advance(*resident[residents - 1])) continue;
    if (started < count)
      start_block(*block, run->block_order[started++]);
    else
      --residents;
  }
}
