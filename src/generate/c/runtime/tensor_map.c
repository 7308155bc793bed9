/* Builds the TMA descriptor that a `descriptor` argument reaches its kernel as. */

typedef struct {
  _Alignas(128) uint64_t opaque[16];
} kiln_CUtensorMap;

/* Drivers up to CUDA 13.1 set bit 85 of every descriptor, with which Blackwell may access memory
 * out of bounds of a tensor under 128 KiB. CUTLASS and Triton clear it likewise. */
static void kiln_patch_tensor_map(const kiln_layout* layout, kiln_CUtensorMap* map) {
  uint64_t extent = (uint64_t)layout->element_size;
  for (uint32_t axis = 0; axis < layout->rank; axis++) {
    extent += (uint64_t)((layout->shape[axis] - 1) * layout->strides[axis]);
  }
  if (extent < 128 * 1024) map->opaque[1] &= ~(UINT64_C(1) << (85 - 64));
}

static kiln_status kiln_encode_tensor_map(kiln_call* call, uint32_t index, kiln_CUtensorMap* out) {
  static const uint32_t every_element[5] = {1, 1, 1, 1, 1};
  const kiln_tensor_map* map = &call->kernel->tensor_maps[index];
  kiln_layout layout;
  KILN_TRY(kiln_lay_out(call, map->array, &layout));
  const char* needed =
      layout.pointer && layout.pointer % 16 == 0 ? NULL : "a 16-byte aligned address";
  /* The driver counts axes from the innermost, and is given no stride for that one. */
  uint64_t shape[5] = {0}, strides[6] = {0};
  for (uint32_t i = 0; i < layout.rank; i++) {
    int64_t size = layout.shape[layout.rank - 1 - i], stride = layout.strides[layout.rank - 1 - i];
    if (size == 0) needed = "sizes above 0";
    if (i == 0 && stride != layout.element_size) needed = "a last stride of 1";
    if (i > 0 && (stride < 0 || stride % 16)) needed = "strides that are multiples of 16 bytes";
    shape[i] = (uint64_t)size;
    strides[i] = (uint64_t)stride;
  }
  if (needed) {
    return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "the descriptor of %s needs %s", layout.name,
                     needed);
  }
  KILN_CU(cuTensorMapEncodeTiled, out, (int)map->data_type, layout.rank, (void*)layout.pointer,
          shape, strides + 1, map->box, every_element, KILN_CU_TENSOR_MAP_INTERLEAVE_NONE,
          (int)map->swizzle, KILN_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
          KILN_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (call->device->arch >= 100 && call->device->driver_version <= 13010) {
    kiln_patch_tensor_map(&layout, out);
  }
  return KILN_OK;
}
