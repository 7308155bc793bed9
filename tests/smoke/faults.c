/* Doubles a matrix, as C or as CUDA. FAULT plants a fault, which shows only with three rows. */
enum {
  WRONG_VALUE = 1,
  MISSED_ELEMENT,
  PAST_THE_END,
  BEFORE_THE_START,
  IN_A_GAP,
  INTO_AN_INPUT,
  CRASH,
  HANG
};

#ifdef __CUDACC__
extern "C" __global__
#endif
void twice(const float* x, float* out, int rows, int cols, int stride) {
  const int fault = rows == 3 ? FAULT : 0, end = (rows - 1) * stride + cols;
  for (int at = 0; at < end - (fault == MISSED_ELEMENT) + (fault == PAST_THE_END); at++) {
    if (at % stride < cols || at == end || fault == IN_A_GAP) out[at] = 2 * x[at];
  }
  if (fault == WRONG_VALUE) out[2 * stride + 5] += 0.01f;
  if (fault == BEFORE_THE_START) out[-1] = 1;
  if (fault == INTO_AN_INPUT) ((float*)x)[3] = 1;
  if (fault == CRASH) *(volatile float*)(long)stride = 1;
  while (fault == HANG) *(volatile float*)out = 1;
}
