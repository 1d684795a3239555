// The scheduler behind grid.h, and the functions that CUDA has and libm lacks.
#include <cmath>
#include <ucontext.h>

struct Dimension { unsigned x; };
Dimension threadIdx, blockIdx;

enum State { RUNNING, AT_WARP, AT_BLOCK, DONE };
constexpr int MOST = 1024, STACK = 1 << 15;
static ucontext_t scheduler, fibers[MOST];
static char stacks[MOST][STACK];
static State states[MOST];
static unsigned long long offered[MOST], given[MOST];
static void (*kernel)(void *);
static void *argument;

static void pause(State state) {
  states[threadIdx.x] = state;
  swapcontext(&fibers[threadIdx.x], &scheduler);
}
void __syncthreads() { pause(AT_BLOCK); }
unsigned long long exchanged(unsigned long long word, int gap) {
  offered[threadIdx.x] = word;
  pause(AT_WARP);
  return given[threadIdx.x ^ gap];
}
static void start() { kernel(argument); states[threadIdx.x] = DONE; }

static bool release(int first, int count, State state) {
  for (int k = first; k < first + count; ++k) if (states[k] != state) return false;
  for (int k = first; k < first + count; ++k) states[k] = RUNNING, given[k] = offered[k];
  return true;
}

// Blocks and threads run backwards, so that a kernel that relies on their order is found out.
extern "C" int run_grid(void (*function)(void *), void *words, int blocks, int threads, int has_barriers) {
  kernel = function, argument = words;
  for (blockIdx.x = blocks; blockIdx.x--;) {
    for (threadIdx.x = threads; threadIdx.x--;) {
      if (!has_barriers) { kernel(argument); continue; }
      ucontext_t &fiber = fibers[threadIdx.x];
      getcontext(&fiber);
      fiber.uc_stack.ss_sp = stacks[threadIdx.x], fiber.uc_stack.ss_size = STACK, fiber.uc_link = &scheduler;
      makecontext(&fiber, start, 0);
      states[threadIdx.x] = RUNNING;
    }
    for (bool moved = has_barriers; moved;) {
      for (threadIdx.x = threads; threadIdx.x--;) if (states[threadIdx.x] == RUNNING) swapcontext(&scheduler, &fibers[threadIdx.x]);
      moved = release(0, threads, AT_BLOCK);
      for (int warp = 0; warp < threads; warp += 32) moved |= release(warp, 32, AT_WARP);
      if (!moved && !release(0, threads, DONE)) return 1;
    }
  }
  return 0;
}

extern "C" double normcdfinv(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -INFINITY : p == 1 ? INFINITY : NAN;
  if (p > 0.5) return -normcdfinv(1 - p);
  double low = -40, high = 0;
  for (int k = 0; k < 200; ++k) (erfc(-(low + high) / 2 / M_SQRT2) / 2 < p ? low : high) = (low + high) / 2;
  return high;
}
extern "C" double erfinv(double x) { return normcdfinv((x + 1) / 2) / M_SQRT2; }
extern "C" float normcdfinvf(float p) { return normcdfinv(p); }
extern "C" float erfinvf(float x) { return erfinv(x); }
