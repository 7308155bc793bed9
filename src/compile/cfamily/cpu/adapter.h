/* What the generated adapters are made of. It is C and C++, and follows the kernel's source. */
#include <kiln_cpu.h>

__thread struct kiln_program kiln_this_program;

#if !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "CPU kernels need the little-endian LP64 ABI; remove flags such as -m32"
#endif

typedef void* kiln_address;

/* The runtime's calling convention, even under -mabi=ms. */
#ifdef __x86_64__
#define KILN_ENTRY_ABI __attribute__((sysv_abi))
#else
#define KILN_ENTRY_ABI
#endif

#define KILN_ENTRY(name)                                                                   \
  KILN_EXPORT KILN_ENTRY_ABI void name(void* const*, const uint32_t*, uint64_t, uint64_t); \
  KILN_ENTRY_ABI void name(__attribute__((unused)) void* const* kiln_params,               \
                           const uint32_t* kiln_grid, uint64_t kiln_begin, uint64_t kiln_end)

/* Runs the statement after it for the programs from kiln_begin to kiln_end, x fastest. */
#define KILN_FOR_EACH_PROGRAM                                                                   \
  struct kiln_program kiln_at = kiln_first_program(kiln_grid, kiln_begin);                      \
  for (; kiln_this_program = kiln_at, kiln_begin < kiln_end; kiln_advance(&kiln_at), ++kiln_begin)

static inline struct kiln_program kiln_first_program(const uint32_t* kiln_grid, uint64_t kiln_index) {
  struct kiln_program kiln_at = {{0, 0, 0}, {kiln_grid[0], kiln_grid[1], kiln_grid[2]}};
  for (int kiln_axis = 0; kiln_axis < 3 && kiln_index != 0; ++kiln_axis) {
    kiln_at.id[kiln_axis] = (uint32_t)(kiln_index % kiln_grid[kiln_axis]);
    kiln_index /= kiln_grid[kiln_axis];
  }
  return kiln_at;
}

static inline void kiln_advance(struct kiln_program* kiln_at) {
  if (++kiln_at->id[0] < kiln_at->count[0]) return;
  kiln_at->id[0] = 0;
  if (++kiln_at->id[1] < kiln_at->count[1]) return;
  kiln_at->id[1] = 0;
  ++kiln_at->id[2];
}

/* An unranked memref points to one of these. */
struct kiln_memref {
  void* kiln_allocated;
  void* kiln_aligned;
  int64_t kiln_offset;
};

#ifdef __cplusplus
#define KILN_EXPORT extern "C" __attribute__((visibility("default")))

template <int, class> struct kiln_nth;
template <class kiln_T, class... kiln_Ts> struct kiln_nth<0, kiln_types<kiln_T, kiln_Ts...> > {
  typedef kiln_T type;
};
template <int kiln_n, class kiln_T, class... kiln_Ts>
struct kiln_nth<kiln_n, kiln_types<kiln_T, kiln_Ts...> > : kiln_nth<kiln_n - 1, kiln_types<kiln_Ts...> > {};

/* The caller's copy of a struct may be less aligned than its type. */
#define KILN_LOAD(name, index, ...)                                         \
  alignas(__VA_ARGS__) unsigned char name##_bytes[sizeof(__VA_ARGS__)];     \
  __builtin_memcpy(name##_bytes, kiln_params[index], sizeof name##_bytes); \
  __VA_ARGS__& name = *reinterpret_cast<__VA_ARGS__*>(name##_bytes)
#else
#define KILN_EXPORT __attribute__((visibility("default")))

#define KILN_LOAD(name, index, type) \
  type name;                         \
  __builtin_memcpy(&name, kiln_params[index], sizeof name)

/* A negative array size is an error under any flags. A function without a prototype is compatible
 * with more than one parameter list, which the second test detects. */
#define KILN_ASSERT_TYPE(function, call, ...)                                                   \
  typedef __typeof__(call) kiln_result;                                                         \
  __attribute__((unused)) typedef char kiln_type_matches                                        \
      [__builtin_types_compatible_p(__typeof__(*(function)), kiln_result(__VA_ARGS__)) &&       \
               !__builtin_types_compatible_p(__typeof__(*(function)),                           \
                                             kiln_result(struct kiln_memref))                   \
           ? 1                                                                                  \
           : -1]

/* The types are checked exactly, so -Werror need not object to the adapter's conversions. */
#pragma GCC diagnostic ignored "-Wc++-compat"
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#endif
