// As much of Ascend C as the tests use, on the CPU.
#pragma once

#include <stdint.h>

#define __global__
#define __aicore__
#define __gm__
#define GM_ADDR uint8_t*

namespace AscendC {

static int64_t block_index;

static inline int64_t GetBlockIdx() { return block_index; }

template <typename T>
class GlobalTensor {
 public:
  void SetGlobalBuffer(T* buffer) { data_ = buffer; }
  T GetValue(uint64_t at) const { return data_[at]; }
  void SetValue(uint64_t at, T value) { data_[at] = value; }

 private:
  T* data_;
};

namespace {

class Launch {
 public:
  Launch(uint32_t blocks, void*, void*) : blocks_(blocks) { block_index = -1; }
  bool Next() { return ++block_index < blocks_; }

 private:
  int64_t blocks_;
};

}  // namespace
}  // namespace AscendC
