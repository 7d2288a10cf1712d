// The scheduler behind emulation.h.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

#include "emulation.h"

Coordinates threadIdx, blockIdx;

namespace {

constexpr unsigned MAX_THREADS = 1024, WARP = 32;
enum State { READY, AT_BARRIER, AT_SHUFFLE, FINISHED };

struct Fiber {
  jmp_buf resume;
  State state;
  unsigned long long bits;
  int partner_mask;
  alignas(64) char stack[1 << 16];
} fibers[MAX_THREADS];

jmp_buf scheduler;
unsigned started;
void (*body)(void**);
void** body_arguments;

void pause_as(State state) {
  fibers[threadIdx.x].state = state;
  if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void run_blocks_for_ever() {
  for (;;) {
    pause_as(FINISHED);
    body(body_arguments);
  }
}

// swapcontext makes a system call each time, so a context only gives a fiber its stack.
void start(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibers[thread].stack, 0, sizeof fibers[thread].stack};
  makecontext(&context, run_blocks_for_ever, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

// Runs a warp as far as its next barrier, so that a missing barrier shows as a stale read by another warp.
const char* run_warp(unsigned first, unsigned size) {
  for (;;) {
    unsigned shuffling = 0;
    for (unsigned thread = first; thread < first + size; ++thread) {
      if (fibers[thread].state == READY) resume(thread);
      shuffling += fibers[thread].state == AT_SHUFFLE;
    }
    if (!shuffling) return nullptr;
    if (shuffling != WARP) return "only part of a warp reached a shuffle";
    unsigned long long offered[WARP];
    for (unsigned lane = 0; lane < WARP; ++lane) offered[lane] = fibers[first + lane].bits;
    for (unsigned lane = 0; lane < WARP; ++lane) {
      fibers[first + lane].bits = offered[lane ^ fibers[first + lane].partner_mask];
      fibers[first + lane].state = READY;
    }
  }
}

const char* run_block(unsigned threads) {
  for (;;) {
    unsigned waiting = 0;
    for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].state = READY;
    for (unsigned first = 0; first < threads; first += WARP)
      if (auto fault = run_warp(first, threads - first < WARP ? threads - first : WARP)) return fault;
    for (unsigned thread = 0; thread < threads; ++thread) waiting += fibers[thread].state == AT_BARRIER;
    if (!waiting) return nullptr;
    if (waiting != threads) return "only part of a block reached a barrier";
  }
}

}  // namespace

extern "C" {

void __syncthreads() { pause_as(AT_BARRIER); }

unsigned long long exchange_in_warp(unsigned long long bits, int partner_mask) {
  fibers[threadIdx.x].bits = bits;
  fibers[threadIdx.x].partner_mask = partner_mask;
  pause_as(AT_SHUFFLE);
  return fibers[threadIdx.x].bits;
}

// `skipped` blocks are left out at the start, so that the far end of a huge tensor can be tried.
const char* run_grid(void (*thread)(void**), void** arguments, unsigned x, unsigned y, unsigned threads,
                     unsigned skipped) {
  if (!x || !y || y > 65535 || !threads || threads > MAX_THREADS) return "the launch configuration is invalid";
  while (started < threads) start(started++);
  body = thread;
  body_arguments = arguments;
  for (blockIdx.y = 0; blockIdx.y < y; ++blockIdx.y)
    for (blockIdx.x = skipped; blockIdx.x < x; ++blockIdx.x)
      if (auto fault = run_block(threads)) {
        started = 0;
        return fault;
      }
  return nullptr;
}
}
