// The checker's entry. It runs one launch at a time, and Python holds a lock to see to that.

#include <pthread.h>

#include <cfenv>
#include <csignal>

#include "accesses.h"
#include "halves.h"

// While it exists, what no hook foresees fails the launch and spares the process: a division by zero, or a
// stack that overflows.
class Traps {
 public:
  Traps() {
    owner = pthread_self();
    stack_t spare{.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
    sigaltstack(&spare, &old_stack);
    struct sigaction action {};
    action.sa_sigaction = handle;
    // The handler never returns, so nothing would unblock the signal.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int signal : SIGNALS) sigaction(signal, &action, &old_actions[signal]);
  }

  ~Traps() {
    for (int signal : SIGNALS) sigaction(signal, &old_actions[signal], nullptr);
    sigaltstack(&old_stack, nullptr);
  }

 private:
  static void handle(int signal, siginfo_t* info, void*) {
    if (!pthread_equal(pthread_self(), owner) || !thread || info->si_code <= 0) {
      // It is not the kernel's, so it goes where it would have gone.
      sigaction(signal, &old_actions[signal], nullptr);
      if (info->si_code <= 0) raise(signal);
      return;
    }
    const char* code = signal == SIGFPE || signal == SIGILL ? static_cast<char*>(info->si_addr) + 1 : nullptr;
    run->fault.party = {block->number, thread->number, READ, code};
    run->fault.detail = signal;
    fail(SIGNAL);
  }

  static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  static inline pthread_t owner;
  static inline struct sigaction old_actions[NSIG];
  static inline char spare_stack[128 << 10];
  stack_t old_stack;
};

static bool is_race(Problem problem) { return problem >= NO_BARRIER && problem <= AFTER_FENCE; }

// This has a stack of its own, so that `fail` can abandon it like any fiber.
static void run_launch() {
  run->global.copy_in(run->launch);
  run_grid();
  if (!run->undefined_read.problem) run->global.copy_out(run->launch);
  scheduler.switch_to(caller);
}

static Fault attempt(const Launch& launch) {
  alignas(16) static char scheduler_stack[256 << 10];
  auto owned = std::make_unique<Run>(launch);
  run = owned.get();
  scheduler.prepare({scheduler_stack, sizeof scheduler_stack}, run_launch);
  // Another library may have made this thread flush subnormals, and a signal resets the flags.
  fenv_t environment;
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  caller.switch_to(scheduler);
  fesetenv(&environment);
  thread = nullptr;
  const Fault &fault = run->fault, &undefined = run->undefined_read;
  if (fault.problem) fibers.restart();
  bool explained = is_race(fault.problem) && fault.region == undefined.region;
  return undefined.problem && !explained ? undefined : fault;
}

HOOK void cinn_simulate(const Launch* launch, Fault* fault) {
  Traps traps;
  watch = {};
  *fault = attempt(*launch);
  if (!is_race(fault->problem)) return;
  Fault again = attempt(*launch);
  if (again.problem == fault->problem) *fault = again;
}
