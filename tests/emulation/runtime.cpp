// The scheduler behind emulation.h, and the few cuBLAS calls that gkviewer makes.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

#include "cuda_bf16.h"
#include "cuda_fp16.h"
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

template <class T, class Sum>
void gemm(bool ta, bool tb, int m, int n, int k, const void* alpha, const void* a, long lda, long long stride_a,
          const void* b, long ldb, long long stride_b, void* c, long ldc, long long stride_c, int batch) {
  for (int item = 0; item < batch; ++item)
    for (int column = 0; column < n; ++column)
      for (int row = 0; row < m; ++row) {
        double sum = 0;
        for (int inner = 0; inner < k; ++inner)
          sum += (double)(Sum)((const T*)a)[item * stride_a + (ta ? inner + row * lda : row + inner * lda)] *
                 (Sum)((const T*)b)[item * stride_b + (tb ? column + inner * ldb : inner + column * ldb)];
        ((T*)c)[item * stride_c + row + column * ldc] = T(Sum(*(const Sum*)alpha * sum));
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

int cublasCreate_v2(void** handle) { *handle = fibers; return 0; }
int cublasSetStream_v2(void*, void*) { return 0; }
int cublasSetWorkspace_v2(void*, void* workspace, unsigned long) { return (unsigned long)workspace % 256 ? 7 : 0; }
int cublasSetMathMode(void*, int) { return 0; }

// Column-major, with the argument checks that cuBLAS documents. 7 is an invalid value, 15 not supported.
int cublasGemmStridedBatchedEx(void* handle, int ta, int tb, int m, int n, int k, const void* alpha, const void* a,
                               int type_a, int lda, long long stride_a, const void* b, int type_b, int ldb,
                               long long stride_b, const void* beta, void* c, int type_c, int ldc, long long stride_c,
                               int batch, int compute, int algorithm) {
  if (handle != fibers || lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) return 7;
  if (type_a != type_b || type_a != type_c || compute != (type_a == 1 ? 70 : 68) || algorithm != -1) return 15;
  if (type_a == 1 ? *(const double*)beta : *(const float*)beta) return 15;
  auto run = type_a == 0    ? gemm<float, float>
             : type_a == 1  ? gemm<double, double>
             : type_a == 2  ? gemm<__half, float>
             : type_a == 14 ? gemm<__nv_bfloat16, float>
                            : nullptr;
  if (!run) return 15;
  run(ta, tb, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, c, ldc, stride_c, batch);
  return 0;
}
}
