// Stacks, and switching between them.
#pragma once

#include <deque>
#include <vector>

#include "pages.h"

#if defined(__x86_64__) && !defined(CINN_PORTABLE_FIBERS)

// `swapcontext` makes a system call, and a kernel switches at every shuffle.
extern "C" __attribute__((visibility("hidden"))) void cinn_switch_stacks(void** save, void* load);
asm(R"(
  .pushsection .text
  .type cinn_switch_stacks, @function
cinn_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .size cinn_switch_stacks, . - cinn_switch_stacks
  .popsection
)");

struct Context {
  void* top;

  void prepare(Span stack, void (*function)()) {
    // Six registers, the function, and a return address for it.
    void** frame = reinterpret_cast<void**>(stack.start + stack.bytes) - 8;
    frame[6] = reinterpret_cast<void*>(function);
    frame[7] = nullptr;
    top = frame;
  }
  void switch_to(Context& next) { cinn_switch_stacks(&top, next.top); }
};

#else

#include <ucontext.h>

struct Context {
  ucontext_t saved;

  void prepare(Span stack, void (*function)()) {
    getcontext(&saved);
    saved.uc_stack.ss_sp = stack.start;
    saved.uc_stack.ss_size = stack.bytes;
    makecontext(&saved, function, 0);
  }
  void switch_to(Context& next) { swapcontext(&saved, &next.saved); }
};

#endif

struct Fiber {
  Context context;
  Span stack;
};

// A thread has a fiber only from its start to its end, so a kernel that never waits runs on one warm stack.
class Fibers {
 public:
  explicit Fibers(void (*function)()) : function(function) {}

  Fiber* take() {
    if (idle.empty()) grow();
    Fiber* fiber = idle.back();
    idle.pop_back();
    return fiber;
  }

  void give_back(Fiber* fiber) { idle.push_back(fiber); }

  // After a failure, which leaves fibers in the middle of a kernel.
  void restart() {
    idle.clear();
    for (Fiber& fiber : all) start(fiber);
  }

 private:
  // CUDA gives a thread at most 512 KB of local memory. The rest is for the checker's own calls.
  static constexpr i64 STACK_BYTES = 576 << 10, GUARD_BYTES = 64 << 10;

  void grow() {
    char* guard = map_pages(GUARD_BYTES + STACK_BYTES + GUARD_BYTES, PROT_NONE);
    if (!guard || mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE)) fail(NO_MEMORY);
    // Tops at the same place in their pages would all compete for a few sets of the cache.
    i64 stagger = all.size() * 11 % 512 * 64;
    start(all.emplace_back(Fiber{{}, {guard + GUARD_BYTES, STACK_BYTES - stagger}}));
  }

  void start(Fiber& fiber) {
    fiber.context.prepare(fiber.stack, function);
    idle.push_back(&fiber);
  }

  void (*function)();
  std::deque<Fiber> all;
  std::vector<Fiber*> idle;
};
