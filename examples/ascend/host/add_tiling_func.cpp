// Shares a vector of a fixed length among the chip's cores.

#include <stdio.h>

#include "autofuse_tiling_data.h"

static const uint32_t kLength = 1024;

static AutofuseTilingData Tile(uint32_t cores, uint32_t ub_size) {
  uint32_t blocks = 1;
  while (2 * blocks <= cores && blocks < kLength) blocks *= 2;
  return {blocks, cores, ub_size, 0, kLength / blocks};
}

extern "C" bool AutofuseIsStaticShape() { return true; }

// Returns the header that replaces the device's autofuse_tiling_data.h.
extern "C" const char* GenConstTilingData(char* /* config_file */, int aiv_num, int ub_size) {
  static char header[512];
  const AutofuseTilingData t = Tile(aiv_num, ub_size);
  snprintf(header, sizeof header,
           "#pragma once\n"
           "#include <stdint.h>\n"
           "struct AutofuseTilingData {\n"
           "  const uint32_t block_dim = %u;\n"
           "  const uint32_t corenum = %u;\n"
           "  const uint32_t ub_size = %u;\n"
           "  const uint32_t hbm_size = %u;\n"
           "  const uint32_t block_length = %u;\n"
           "};\n",
           t.block_dim, t.corenum, t.ub_size, t.hbm_size, t.block_length);
  return header;
}
