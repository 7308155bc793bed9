// z = x + y, with each block taking one stretch of the vectors.

#include "autofuse_tiling_data.h"
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void add(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace,
                                          AutofuseTilingData t) {
  const int64_t first = AscendC::GetBlockIdx() * t.block_length;
  AscendC::GlobalTensor<float> left, right, sum;
  left.SetGlobalBuffer((__gm__ float*)x + first);
  right.SetGlobalBuffer((__gm__ float*)y + first);
  sum.SetGlobalBuffer((__gm__ float*)z + first);
  for (uint32_t i = 0; i < t.block_length; ++i) {
    sum.SetValue(i, left.GetValue(i) + right.GetValue(i));
  }
}

extern "C" int64_t AutofuseLaunch(uint32_t blockDim, void* stream, void* x, void* y, void* z,
                                  void* workspace, AutofuseTilingData* tiling_data) {
  add<<<blockDim, nullptr, stream>>>((uint8_t*)x, (uint8_t*)y, (uint8_t*)z, (uint8_t*)workspace,
                                     *tiling_data);
  return 0;
}
