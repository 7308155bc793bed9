#include <kiln_cpu.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

static int64_t position(void) {
  int64_t y = (int64_t)kiln_program_id(2) * kiln_num_programs(1) + kiln_program_id(1);
  return y * kiln_num_programs(0) + kiln_program_id(0);
}

void visit(int32_t* visits) {
  visits[position()]++;
}

void whose(uint64_t* threads, int32_t microseconds, int32_t idle) {
  if (microseconds && position() >= idle) usleep(microseconds);
  threads[position()] = (uint64_t)pthread_self();
}

void nothing(void) {}

void report(int64_t* out, int64_t wide, int32_t narrow) {
  out[0] = wide;
  out[1] = narrow;
}

#ifdef TAG
void tagged(int32_t* out) {
  *out = TAG;
}
#endif
