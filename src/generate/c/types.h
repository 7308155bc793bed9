/* Every kernelkiln library repeats this part, and the first one included defines it for all.
 * So nothing under this guard may ever change; additions get a guard of their own. */
#ifndef KILN_TYPES_V1
#define KILN_TYPES_V1

enum { KILN_BACKEND_CUDA = 1, KILN_BACKEND_HIP = 2, KILN_BACKEND_CPU = 3 };

/* Where a launch goes. Make one with kiln_cuda, kiln_hip or kiln_cpu. */
typedef struct kiln_queue {
  int32_t backend;
  uint32_t threads; /* on the CPU, the most to use; 0 is one for each core */
  void* stream;
  void* workspace;
  size_t workspace_size;
} kiln_queue;

/* The values of kiln_status_code. Later versions may add more. */
enum {
  KILN_SUCCESS = 0,
  KILN_ERROR_ARGUMENT = 1,   /* a negative size, a broken requirement, an overflow, a huge grid */
  KILN_ERROR_NO_VARIANT = 2, /* no variant fits these arguments on this device */
  KILN_ERROR_TARGET = 3,     /* nothing was built for this back end or device */
  KILN_ERROR_NO_DEVICE = 4,  /* there is no driver, or it finds no device */
  KILN_ERROR_DRIVER = 5,     /* a driver call failed, or an image did not load */
  KILN_ERROR_WORKSPACE = 6,  /* the queue's workspace is too small */
  KILN_ERROR_MEMORY = 7      /* host memory ran out */
};

struct kiln_error {
  int32_t code;
  const char* message;
};

/* KILN_OK, or an error that stays valid until this thread's next failed call, or its exit. */
typedef const struct kiln_error* kiln_status;

#ifdef __cplusplus
#define KILN_OK nullptr
#else
#define KILN_OK ((kiln_status)0)
#endif

static inline int32_t kiln_status_code(kiln_status status) {
  return status ? status->code : 0;
}

static inline const char* kiln_status_message(kiln_status status) {
  return status ? status->message : "ok";
}

/* `stream` is a CUstream or cudaStream_t; null is the default stream. */
static inline kiln_queue kiln_cuda(void* stream) {
  kiln_queue queue = {KILN_BACKEND_CUDA, 0, stream, NULL, 0};
  return queue;
}

/* `stream` is a hipStream_t; null is the default stream. */
static inline kiln_queue kiln_hip(void* stream) {
  kiln_queue queue = {KILN_BACKEND_HIP, 0, stream, NULL, 0};
  return queue;
}

/* Calls on this queue return once the kernel has finished. */
static inline kiln_queue kiln_cpu(void) {
  kiln_queue queue = {KILN_BACKEND_CPU, 0, NULL, NULL, 0};
  return queue;
}

/* Takes scratch memory from this device buffer, in place of a stream-ordered allocation. */
static inline kiln_queue kiln_with_workspace(kiln_queue queue, void* pointer, size_t size) {
  queue.workspace = pointer;
  queue.workspace_size = size;
  return queue;
}

/* Spreads a CPU grid over at most this many threads, the caller's included. */
static inline kiln_queue kiln_with_threads(kiln_queue queue, uint32_t threads) {
  queue.threads = threads;
  return queue;
}

#endif /* KILN_TYPES_V1 */

/* Where CUDA or HIP takes a null stream for the calling thread's own, so do these queues. */
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) && !defined(kiln_cuda)
static inline kiln_queue kiln_cuda_per_thread(void* stream) {
  return kiln_cuda(stream ? stream : (void*)2); /* CU_STREAM_PER_THREAD */
}
#define kiln_cuda kiln_cuda_per_thread
#endif

#if defined(HIP_API_PER_THREAD_DEFAULT_STREAM) && !defined(kiln_hip)
static inline kiln_queue kiln_hip_per_thread(void* stream) {
  return kiln_hip(stream ? stream : (void*)2); /* hipStreamPerThread */
}
#define kiln_hip kiln_hip_per_thread
#endif
