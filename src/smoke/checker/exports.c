/* smoke-run's front end of the checker. mod.rs declares these functions.
 * Each one that can fail returns null, or an error message. */

#define _DEFAULT_SOURCE

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

/* Each file uses the ones above it. */
#include "../../generate/c/types.h"
#include "../../cases/checker/checker.h"
#include "../../cases/checker/parse.c"
#include "../../cases/checker/device.c"
#include "../../cases/checker/compare.c"
#include "../../cases/checker/run.c"

static jmp_buf error_handler;
static const char* error_message;
static test_case *cases, *loaded_case;

#define RETURN_ON_ERROR() \
  if (setjmp(error_handler)) return error_message

static void abort_with_error(const char* message) {
  error_message = message;
  longjmp(error_handler, 1);
}

void kiln_checker_sha256(const unsigned char* data, size_t size, unsigned char* digest);

static void compute_sha256(const unsigned char* data, size_t size, unsigned char* digest) {
  kiln_checker_sha256(data, size, digest);
}

const char* kiln_checker_read_cases(const char* directory, const library_description* description,
                                    size_t* count) {
  RETURN_ON_ERROR();
  cases = read_cases(strcpy(allocate_zeroed(strlen(directory)), directory), description, count);
  return NULL;
}

/* Returns the case's name. */
const char* kiln_checker_describe_case(size_t index, uint32_t* function) {
  *function = cases[index].function;
  return cases[index].name;
}

/* Returns the name of a buffer's check and sets `value` to its size in bytes. For a scalar or a
 * null pointer, returns null and sets `value` to its bytes. */
const char* kiln_checker_describe_argument(size_t case_index, size_t index, uint64_t* value) {
  const argument* arg = &cases[case_index].arguments[index];
  *value = arg->type ? arg->count * arg->type->size : arg->value;
  return arg->type ? check_names[arg->check] : NULL;
}

typedef struct {
  const char* unavailable_reason; /* if this is not null, the other fields are unset */
  char name[256];
  int sm_count, major, minor; /* the compute capability is only for CUDA */
} gpu_properties;

static void query_gpu(const device* gpu, gpu_properties* properties) {
  enum { CUDA_SM_COUNT = 16, CUDA_MAJOR = 75, CUDA_MINOR = 76, HIP_SM_COUNT = 63 };
  bool is_cuda = gpu->queue.backend == KILN_BACKEND_CUDA;
  int first = 0, status = is_cuda ? DRIVER(gpu, "cuDeviceGet", "", int*, int)(&first, 0) : 0;
  int (*get_name)(char*, int, int) =
      DRIVER(gpu, "cuDeviceGetName", "hipDeviceGetName", char*, int, int);
  int (*get_attribute)(int*, int, int) =
      DRIVER(gpu, "cuDeviceGetAttribute", "hipDeviceGetAttribute", int*, int, int);
  int sm_count_attribute = is_cuda ? CUDA_SM_COUNT : HIP_SM_COUNT;
  if (!status) status = get_name(properties->name, sizeof properties->name - 1, first);
  if (!status) status = get_attribute(&properties->sm_count, sm_count_attribute, first);
  if (!status && is_cuda) status = get_attribute(&properties->major, CUDA_MAJOR, first);
  if (!status && is_cuda) status = get_attribute(&properties->minor, CUDA_MINOR, first);
  require_success(gpu, status, "cannot query the GPU");
}

const char* kiln_checker_open_gpu(int backend, gpu_properties* properties) {
  RETURN_ON_ERROR();
  properties->unavailable_reason = open_device(backend);
  if (!properties->unavailable_reason) query_gpu(&devices[backend], properties);
  return NULL;
}

const char* kiln_checker_load_case(const library_entry_points* entry_points, int backend,
                                   size_t index) {
  RETURN_ON_ERROR();
  library = *entry_points;
  if (loaded_case) unload_case(loaded_case);
  load_case(loaded_case = &cases[index], backend);
  return NULL;
}

/* The functions below act on the loaded case. */

int kiln_checker_select_variant(int variant, int32_t* chosen) {
  return (int)select_variant(loaded_case, variant, chosen);
}

const char* kiln_checker_check_variant(int variant, int baseline, const char* baseline_label,
                                       double* seconds) {
  RETURN_ON_ERROR();
  *seconds = check_variant(loaded_case, variant, baseline, baseline_label);
  return NULL;
}

/* Of the last selection or check. */
const char* kiln_checker_get_failures(void) { return failures; }

const char* kiln_checker_time_variants(const int* variants, size_t variant_count,
                                       const timing_options* options, uint32_t* numbers,
                                       double* seconds) {
  RETURN_ON_ERROR();
  time_variants(loaded_case, variants, variant_count, *options, true, numbers, seconds);
  return NULL;
}
