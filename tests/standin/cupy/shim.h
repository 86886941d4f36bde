// Run CUDA kernels on the CPU. Each thread of a block is a fiber, and a barrier lets the next run.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static
#define DYNAMIC_SHARED(name) real* name = (real*)shim::shared
#define __syncthreads() shim::park(__LINE__)

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace shim {
enum Status { FINE, BARRIERS_DIFFER, WRONG_WIDTH, SHARED_OVERRUN };
const int STACK = 1 << 15, GUARD = 4096;
static char* shared;
static void *scheduler[5], *fibers[1024][5];
static int made, waiting_at[1024];  // the line of a barrier, or 0 for a thread that has returned
static void (*body)();

// The compiler's own setjmp saves no signal mask, and so is far quicker than swapcontext.
__attribute__((noinline)) static void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noinline)) static void hand_over(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}
static void park(int line) {
  waiting_at[threadIdx.x] = line;
  hand_over(fibers[threadIdx.x], scheduler);
}
static void fiber() {
  for (;;) park(0), body();
}
__attribute__((noinline)) static void make_fiber() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK), context.uc_stack.ss_size = STACK;
  makecontext(&context, fiber, 0);
  threadIdx.x = made++;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static Status run_block(int shared_bytes, bool backwards) {
  const int threads = blockDim.x;
  memset(shared, 0xFF, shared_bytes + GUARD);  // reads as NaN until it is written
  do {
    for (int i = 0; i < threads; i++) {
      threadIdx.x = backwards ? threads - 1 - i : i;
      hand_over(scheduler, fibers[threadIdx.x]);
    }
    for (int i = 0; i < threads; i++)
      if (waiting_at[i] != waiting_at[0]) return made = 0, BARRIERS_DIFFER;
  } while (waiting_at[0]);
  for (int i = 0; i < GUARD; i++)
    if (shared[shared_bytes + i] != char(0xFF)) return SHARED_OVERRUN;
  return FINE;
}

// Arguments come as bare bytes, as they do on a GPU, which would not notice a wrong width.
template <typename... Parameters, int... I>
static Status launch(void (*kernel)(Parameters...), void** arguments, const int* widths,
                     int blocks, int threads, int shared_bytes, std::integer_sequence<int, I...>) {
  if (((widths[I] != sizeof(Parameters)) || ...)) return WRONG_WIDTH;
  static void (*current)(Parameters...);
  static void** values;
  current = kernel, values = arguments;
  body = [] { current(*(Parameters*)values[I]...); };
  while (made < threads) make_fiber();
  gridDim.x = blocks, blockDim.x = threads;
  shared = (char*)realloc(shared, shared_bytes + GUARD);
  Status status = FINE;
  // Blocks alternate in the order of their threads, so that no order can hide a missing barrier.
  for (blockIdx.x = 0; blockIdx.x < gridDim.x && status == FINE; blockIdx.x++)
    status = run_block(shared_bytes, blockIdx.x % 2);
  return status;
}
}  // namespace shim
