// Runs shares of kernels, and turns a fault in one into a result. Several threads may work on one list at once.
#include <stdatomic.h>

typedef struct {
  void (*kernel)(void* const* buffers, long long first_task, long long end_task);
  void* const* buffers;
  long long first_task, end_task;
} Share;

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#define FAULTED() 0
#define DONE()
#else
#include <setjmp.h>
#include <signal.h>

#define EXPORTED

static _Thread_local sigjmp_buf* escape;
static struct sigaction earlier[NSIG];

static void on_fault(int number) {
  if (escape) siglongjmp(*escape, 1);
  sigaction(number, &earlier[number], 0);  // not ours
  raise(number);
}

__attribute__((constructor)) static void watch_for_faults(void) {
  const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  const struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_NODEFER | SA_ONSTACK};
  for (int n = 0; n < 4; ++n) sigaction(faults[n], &action, &earlier[faults[n]]);
}

static _Thread_local sigjmp_buf place;
#define FAULTED() sigsetjmp(*(escape = &place), 0)
#define DONE() escape = 0
#endif

// Goes `repeats` times through the list. Returns the position of a share that faulted, or -1.
EXPORTED long long work(const Share* shares, long long count, long long repeats, _Atomic long long* claimed) {
  volatile long long position = -1;
  if (!FAULTED()) {
    for (long long turn; (turn = atomic_fetch_add(claimed, 1)) < count * repeats;) {
      const Share* share = &shares[position = turn % count];
      share->kernel(share->buffers, share->first_task, share->end_task);
    }
    position = -1;
  }
  DONE();
  return position;
}
