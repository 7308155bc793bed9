/* What the launcher asks of CUDA, HIP and the CPU. */

/* A variant, ready to run on one device. */
typedef struct {
  void* function; /* written last: the rest is valid once it is set */
  void* module;
  bool brief; /* on the CPU: its last call was too short to be worth waking threads for */
} kiln_entry;

/* Bytes to clear: `height` rows of `width`, `pitch` apart. */
typedef struct {
  uintptr_t start;
  size_t width, height, pitch;
} kiln_rows;

struct kiln_backend {
  int64_t grid_limit[3];
  /* Makes the queue's device current, and sets call->device. */
  kiln_status (*enter)(kiln_call* call);
  /* Called only if `enter` set call->restore. */
  void (*leave)(kiln_call* call);
  kiln_status (*describe)(kiln_call* call, kiln_device* device);
  /* Sets `*function` to call->variant's entry. It first loads `*module` if that is null. */
  kiln_status (*load)(kiln_call* call, void** module, void** function);
  void (*unload)(void* module);
  kiln_status (*launch)(kiln_call* call, kiln_entry* entry, void** params);

  /* These take effect in the queue's order, and are set only if the library needs them.
   * The CPU has only `clear`. */
  kiln_status (*allocate)(kiln_call* call, size_t size, uintptr_t* memory);
  void (*release)(kiln_call* call, uintptr_t memory);
  kiln_status (*clear)(kiln_call* call, kiln_rows rows);
  kiln_status (*find_symbol)(kiln_call* call, void* module, const char* name, uintptr_t* address,
                             size_t* size);
  kiln_status (*copy)(kiln_call* call, uintptr_t to, const void* from, size_t size);
  /* Sets `*event` to the one that orders uses of symbols, if one is needed, and waits for it. */
  kiln_status (*await_symbols)(kiln_call* call, void** event);
  void (*signal_symbols)(kiln_call* call, void* event);
};
