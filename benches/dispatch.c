/* Times dispatch and the CPU grid. Prints a name and seconds on each line. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bench.h"

enum { CALLS = 8192, ROUNDS = 41, ROWS = 1024 };

#define CHECK(call) ((call) ? (fprintf(stderr, "failed: %s\n", #call), exit(1)) : (void)0)

#define TIME(name, count, statement)                    \
  do {                                                  \
    double start = now();                               \
    for (int i = 0; i < (count); i++) statement;        \
    printf("%s %g\n", name, (now() - start) / (count)); \
  } while (0)

void row_of_work(float* out, int row);

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(void) {
  static _Alignas(16) float out[ROWS];
  static int32_t sizes[CALLS], modes[CALLS], dims[CALLS];
  for (int i = 0; i < CALLS; i++) {
    sizes[i] = rand() % 8000 + 1, modes[i] = rand() % 10, dims[i] = 32 << rand() % 5;
  }
  kiln_queue cpu = kiln_cpu(), gpu = kiln_cuda(NULL);
  for (int round = 0; round < ROUNDS; round++) {
    TIME("one", CALLS, CHECK(bench_one(gpu, out, sizes[i])));
    TIME("thresholds", CALLS, CHECK(bench_thresholds(gpu, out, sizes[i])));
    TIME("product", CALLS, CHECK(bench_product(gpu, out, sizes[i], modes[i], dims[i])));
    TIME("empty", CALLS, CHECK(bench_nothing(cpu, out, 1)));
    TIME("empty_grid", CALLS, CHECK(bench_nothing(cpu, out, 16)));
    TIME("grid", 1, CHECK(bench_rows(cpu, out, ROWS)));
    TIME("serial", 1, for (int row = 0; row < ROWS; row++) row_of_work(out, row));
  }
}
