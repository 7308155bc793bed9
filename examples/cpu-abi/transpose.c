#include <stdint.h>

/* The seven parameters that MLIR makes of a memref of rank 2. */
#define MEMREF_2D(type, name)                                                                  \
  type *name##_allocated, type *name, int64_t name##_offset, int64_t name##_rows,              \
      int64_t name##_cols, int64_t name##_row_stride, int64_t name##_col_stride
#define AT(name, row, col) name[name##_offset + (row)*name##_row_stride + (col)*name##_col_stride]

void transpose(MEMREF_2D(const float, x), MEMREF_2D(float, out)) {
  for (int64_t row = 0; row < x_rows; ++row) {
    for (int64_t col = 0; col < x_cols; ++col) AT(out, col, row) = AT(x, row, col);
  }
}
