#ifndef AUTOFUSE_TILING_DATA_H
#define AUTOFUSE_TILING_DATA_H

#include <stdint.h>

struct AutofuseTilingData {
  uint32_t block_dim;
  uint32_t corenum;
  uint32_t ub_size;
  uint32_t hbm_size;
  uint32_t block_length;
};

#endif
