/* Opens a GPU driver at run time, so that programs start on machines that have none. */

#include <dlfcn.h>

#define KILN_DRIVER_FIELD(used, result, name, parameters) result(*name) parameters;
#define KILN_DRIVER_NAME(used, result, name, parameters) KILN_QUOTE(used) #name "\0"
#define KILN_QUOTE(value) #value

/* Fills a struct of function pointers from their names, which an empty one ends.
 * A name follows a 1 if it is wanted, and a 0 if not. */
static KILN_COLD kiln_status kiln_bind(kiln_call* call, void* library, const char* names,
                                       void* functions) {
  for (char* field = functions; *names; names += strlen(names) + 1, field += sizeof(void*)) {
    if (*names++ == '0') continue;
    void* function = dlsym(library, names);
    if (!function) {
      return KILN_FAIL(call, KILN_ERROR_NO_DEVICE, "the GPU driver has no %s; upgrade it", names);
    }
    memcpy(field, &function, sizeof function);
  }
  return KILN_OK;
}

/* `open` counts the driver's devices. Once `*count` is set, the driver is ready for all threads. */
static KILN_COLD kiln_status kiln_open_driver(kiln_call* call, int* count,
                                              kiln_status (*open)(kiln_call*, int*)) {
  pthread_mutex_lock(&kiln_load_lock);
  int found = *count;
  kiln_status status = found ? KILN_OK : open(call, &found);
  if (!status && !found) status = KILN_FAIL(call, KILN_ERROR_NO_DEVICE, "the driver finds no GPU");
  if (!status && !*count) __atomic_store_n(count, found, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&kiln_load_lock);
  return status;
}

#if KILN_USES_SYMBOLS
/* Where to keep the event that orders one context's uses of symbols; null if memory ran out.
 * Nothing tells when a context has gone, taking its event along, so these are never destroyed. */
static void** kiln_event_of(const kiln_call* call, uint64_t context) {
  static struct kiln_event {
    struct kiln_event* next;
    const kiln_backend* backend;
    uint64_t context;
    void* handle;
  }* events;
  struct kiln_event* event = events;
  while (event && (event->backend != call->backend || event->context != context)) {
    event = event->next;
  }
  if (!event) {
    event = malloc(sizeof *event);
    if (!event) return NULL;
    *event = (struct kiln_event){events, call->backend, context, NULL};
    events = event;
  }
  return &event->handle;
}
#endif
