/* {{ generated }}
 *
 * What every framework's operator does, given a table that describes it. A framework's glue fills
 * in a kiln_call, then calls kiln_op_bind and kiln_op_run. */
#ifndef KILN_OPS_H
#define KILN_OPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

{{ shared_types }}
enum { KILN_MAX_PARAMS = 256, KILN_MAX_RANK = 16, KILN_UNKNOWN = -1 };

typedef enum {
  KILN_BOOL, KILN_I8, KILN_I16, KILN_I32, KILN_I64, KILN_U8, KILN_U16, KILN_U32, KILN_U64,
  KILN_FP8E4NV, KILN_FP8E5, KILN_FP16, KILN_BF16, KILN_FP32, KILN_FP64,
  KILN_OTHER_TYPE
} kiln_type;

/* The names are those of NumPy and of all three frameworks. */
extern const struct kiln_type_info {
  const char* name;
  int size;
  int64_t least;
  uint64_t most;
} kiln_types[];

typedef enum {
  /* The caller gives these. */
  KILN_INPUT, KILN_IN_PLACE, KILN_INTEGER, KILN_REAL, KILN_FLAG, KILN_TYPE,
  /* These follow from them. */
  KILN_OUTPUT, KILN_SIZE, KILN_STRIDE, KILN_OUTPUT_STRIDE, KILN_NULL
} kiln_kind;

typedef struct {
  int size, stride;             /* formulas */
  int size_param, stride_param; /* what is read off this axis, or KILN_UNKNOWN */
  int stored;                   /* its place among the axes in memory, outermost first */
} kiln_axis;

typedef struct {
  const char* name;
  const char* alias; /* as the framework can spell it */
  kiln_kind kind;
  bool optional;
  bool host;     /* in host memory, whatever the device */
  bool raw;      /* a struct's bytes */
  bool zeroed;   /* cleared before the kernel runs */
  bool opaque_layout; /* it has no shape, and another argument may carry its strides */
  bool free_integer;  /* an integer from the caller that no shape or stride uses */
  int type_from; /* for an output, the parameter of the same type, or KILN_UNKNOWN if it has one */
  int rank;      /* KILN_UNKNOWN takes any contiguous array */
  const char* shape;
  const kiln_axis* axes;
} kiln_param;

typedef struct {
  int32_t backend; /* 0 is one that no kernel runs on */
  int32_t index;
} kiln_device;

/* One parameter's value in one call. */
typedef struct {
  bool known;   /* false for a missing array, and while tracing for a scalar with no value yet */
  bool needs_copy; /* an input that shares memory with a written array */
  bool is_copy;
  int32_t type; /* of the elements; a scalar is given as KILN_I64, KILN_U64 or KILN_FP64 */
  int64_t integer;
  double real;
  void* data;
  kiln_device device;
  int32_t rank; /* while tracing, it and each size may be KILN_UNKNOWN */
  int64_t shape[KILN_MAX_RANK];
  int64_t strides[KILN_MAX_RANK];
} kiln_arg;

typedef struct {
  const uint32_t* types; /* of each parameter; a struct's size in its place */
  kiln_status (*launch)(kiln_queue queue, const kiln_arg* a);
  kiln_status (*workspace)(kiln_queue queue, const kiln_arg* a, size_t* size); /* null if none */
} kiln_function;

struct kiln_call;

typedef struct {
  int param, dense; /* a stride, and the formula for it where no array gives it */
} kiln_stride;

typedef struct {
  const char* name;
  const char* alias;
  const char* signature; /* in the framework's notation */
  unsigned backends;     /* has the bit 1 << KILN_BACKEND_… for each that was built */
  bool has_in_place, has_symbols;
  bool has_hidden_effects; /* it may access memory that no array argument declares */
  int param_count, function_count, stride_count;
  const kiln_param* params;
  const kiln_function* functions;
  const kiln_stride* strides;
  int64_t (*formula)(struct kiln_call* call, int number);
} kiln_op;

extern const char kiln_library_name[];
extern const kiln_op kiln_ops[];
extern const int kiln_op_count;

typedef enum { KILN_BAD_TYPE, KILN_BAD_VALUE, KILN_NO_MEMORY, KILN_FAILED } kiln_failure;

typedef struct kiln_call {
  const kiln_op* op;
  bool tracing;       /* there are no devices or data, and some sizes may be unknown */
  kiln_device device; /* set by kiln_op_bind, if any array says */
  void* stream;
  uint32_t threads;
  bool allows_same_view; /* without `copy`, an input may be exactly an array that is written */

  /* The framework's allocator. Each returns false when it fails, after kiln_op_fail.
   * `allocate` sets an output's `data`. `copy` points an input's at a copy with these strides;
   * without it, other layouts are refused. Without `scratch`, the library allocates its own. */
  bool (*allocate)(struct kiln_call* call, int param);
  bool (*copy)(struct kiln_call* call, int param, const int64_t* strides);
  bool (*scratch)(struct kiln_call* call, size_t size, void** data);

  const kiln_function* function;
  const char* fault; /* why the last formula has no value */
  bool guessed;      /* it needed a value that is not known yet */
  bool has_overlap;  /* some input has `needs_copy` */
  int copies;
  kiln_failure failure;
  char message[1024];
  kiln_arg args[KILN_MAX_PARAMS];
} kiln_call;

const kiln_op* kiln_op_find(const char* name);

void kiln_op_start(kiln_call* call, const kiln_op* op);

/* Picks the function, checks the arguments, and works out the outputs' types and shapes. */
bool kiln_op_bind(kiln_call* call);

/* Allocates the outputs, copies the inputs that need it, and launches. */
bool kiln_op_run(kiln_call* call);

/* Records why the call fails, and returns false. */
__attribute__((cold, format(printf, 3, 4)))
bool kiln_op_fail(kiln_call* call, kiln_failure failure, const char* format, ...);

/* Gives an array. Null `strides` are contiguous ones. */
bool kiln_op_give(kiln_call* call, int param, int type, void* data, int64_t rank,
                  const int64_t* shape, const int64_t* strides);

/* For frameworks without strides, whose arrays come and go with their axes in memory order:
 * gives such an array, and tells the shape in which to store an output. */
bool kiln_op_give_stored(kiln_call* call, int param, int type, void* data, int64_t rank,
                         const int64_t* stored);
bool kiln_op_stored_shape(kiln_call* call, int param, int64_t* stored);

/* How many elements lie between an array's first and last, both included. */
int64_t kiln_op_span(const kiln_arg* array, const int64_t* strides);

static inline bool kiln_is_given_array(kiln_kind kind) {
  return kind == KILN_INPUT || kind == KILN_IN_PLACE;
}

static inline bool kiln_is_given_scalar(kiln_kind kind) {
  return kind == KILN_INTEGER || kind == KILN_REAL || kind == KILN_FLAG;
}

static inline void kiln_give_integer(kiln_arg* arg, int type, int64_t value) {
  arg->known = true;
  arg->type = type;
  arg->integer = value;
}

static inline void kiln_give_real(kiln_arg* arg, double value) {
  kiln_give_integer(arg, KILN_FP64, 0);
  arg->real = value;
}

#ifdef __cplusplus
}
#endif

#endif
