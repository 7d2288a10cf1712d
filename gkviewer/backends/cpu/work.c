// Runs shares of kernels, and turns a fault in one into a result. Several threads may work on one list at once.
#include <stdatomic.h>

typedef struct {
  void (*kernel)(void* const* buffers, long long first_task, long long end_task);
  void* const* buffers;
  long long first_task, end_task;
} Share;

// What one thread takes at a time: some shares in order. It starts once `after` jobs are done.
typedef struct { long long first_share, end_share, after; } Job;

// Each counter has a line of the cache to itself.
typedef struct { _Atomic long long claimed, unused[15], done, failed; } Progress;

#ifdef _WIN32
int SwitchToThread(void);
#define YIELD() SwitchToThread()
#define EXPORTED __declspec(dllexport)
#define FAULTED() 0
#define DONE()
#else
#include <sched.h>
#include <setjmp.h>
#include <signal.h>

#define EXPORTED
#define YIELD() sched_yield()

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

#if defined(__x86_64__) || defined(__i386__)
#define PAUSE() __builtin_ia32_pause()
#else
#define PAUSE()
#endif

enum { SPINS = 2000 };

// A launch is over in microseconds, so a thread spins. If that takes long, the thread that it waits for may need its core.
static int has_waited_for(Progress* progress, long long jobs) {
  for (int spins = 0; progress->done < jobs && !progress->failed; spins += spins < SPINS) {
    if (spins < SPINS) PAUSE();
    else YIELD();
  }
  return !progress->failed;
}

// Goes `repeats` times through the jobs. Returns the position of a share that faulted, or -1.
EXPORTED long long work(const Share* shares, const Job* jobs, long long count, long long repeats, Progress* progress) {
  volatile long long position = -1;
  if (FAULTED()) {
    progress->failed = 1;
  } else {
    for (long long turn; (turn = progress->claimed++) < count * repeats; ++progress->done) {
      const Job* job = &jobs[turn % count];
      if (!has_waited_for(progress, turn - turn % count + job->after)) break;
      for (position = job->first_share; position < job->end_share; ++position)
        shares[position].kernel(shares[position].buffers, shares[position].first_task, shares[position].end_task);
    }
    position = -1;
  }
  DONE();
  return position;
}
