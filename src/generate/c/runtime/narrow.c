/* Narrows a float to fp16 or bf16: to the nearest, and to the even one at a tie. */

static KILN_INLINE uint32_t kiln_round_off(uint32_t bits, uint32_t count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static uint32_t kiln_narrow(const void* value, uint32_t kind) {
  uint32_t bits;
  memcpy(&bits, value, sizeof bits);
  uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff, exponent = magnitude >> 23;
  bool is_nan = magnitude > 0x7f800000;
  if (kind == KILN_BF16) return sign | (is_nan ? 0x7fc0 : kiln_round_off(magnitude, 16));
  if (is_nan) return sign | 0x7e00;
  if (exponent > 127 + 15) return sign | 0x7c00;
  if (exponent > 127 - 15) return sign | kiln_round_off(magnitude - ((127 - 15) << 23), 13);
  if (exponent < 127 - 25) return sign;
  return sign | kiln_round_off((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
}
