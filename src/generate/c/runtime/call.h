/* One call on its way to a launch. */

/* For code that seldom runs, or only passes its arguments on. Optimizing it would double the time
 * that this file takes to compile. */
#ifdef __clang__
#define KILN_PLAIN __attribute__((noinline, optnone))
#else
#define KILN_PLAIN __attribute__((noinline, optimize("O0")))
#endif
#define KILN_COLD KILN_PLAIN __attribute__((cold, unused))

typedef struct kiln_backend kiln_backend;

typedef struct {
  bool described;
  int ordinal;
  uint32_t arch, traits;
  int driver_version; /* 0 except for CUDA */
  int64_t sm_count, shared_limit;
  int64_t tuned_as; /* a position among the tuned devices, or -1 */
  char name[256];
} kiln_device;

struct kiln_call {
  const kiln_kernel* kernel;
  const kiln_function* function; /* null while preloading */
  const kiln_queue* queue;
  void* const* args;

  const kiln_backend* backend;
  const kiln_device* device;
  int restore; /* nonzero if the back end must undo a change of device */
  int64_t sm_count;

  const char* fault; /* why arithmetic failed, if it has */
  /* Long `value` expressions, kept so that a chain of them takes linear time. */
  uint32_t kept_term[KILN_MAX_KEPT];
  int64_t kept_value[KILN_MAX_KEPT];

  const kiln_variant* variant;
  uint32_t grid[3], block[3], shared; /* the grid counts blocks */
  uint64_t blocks;
};

static KILN_INLINE int64_t kiln_value(kiln_call* call, uint32_t index) {
  const kiln_kernel* kernel = call->kernel;
  const kiln_term* term = &kernel->terms[index];
  if (!term->formula) return term->number;
  return kernel->evaluate(call, term->formula, kernel->numbers + term->number);
}

static KILN_INLINE int64_t kiln_kept(kiln_call* call, uint32_t slot, int64_t term) {
  if (call->kept_term[slot] != term + 1) {
    call->kept_value[slot] = kiln_value(call, (uint32_t)term);
    call->kept_term[slot] = call->fault ? 0 : (uint32_t)term + 1;
  }
  return call->kept_value[slot];
}

#define KILN_ARG(type, index) ((int64_t)(*(type const*)call->args[index]))

/* What a caller wants to know in place of a launch. */
typedef struct {
  int32_t* variant;
  size_t* workspace_size;
} kiln_question;

enum { KILN_DISPATCH = -1 };

static kiln_status kiln_run(const kiln_kernel* kernel, uint32_t function, int32_t variant,
                            const kiln_queue* queue, void* const* args,
                            const kiln_question* question);
