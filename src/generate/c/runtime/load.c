/* Loads images and describes devices, each on its first use. Later uses take no lock. */

#include <pthread.h>
#include <stdlib.h>

typedef struct {
  void* handle;
  const kiln_backend* backend;
} kiln_module;

/* What one kernel has loaded on the devices with one ordinal. */
struct kiln_loaded {
  kiln_loaded* next;
  const kiln_kernel* kernel;
  int ordinal;
  kiln_module* modules; /* one for each image */
  kiln_entry entries[]; /* one for each variant */
};

static pthread_mutex_t kiln_load_lock = PTHREAD_MUTEX_INITIALIZER;
static kiln_loaded* kiln_all_loaded;

/* The frame last unpacked. Its other images are related, so they tend to be wanted next. */
static struct {
  const char* stored;
  char* bytes;
} kiln_frame;

static KILN_COLD void kiln_drop_frame(void) {
  free(kiln_frame.bytes);
  kiln_frame.stored = kiln_frame.bytes = NULL;
}

/* Finds call->variant's image. The bytes last as long as kiln_load_lock is held. */
static KILN_COLD kiln_status kiln_read_image(kiln_call* call, const char** bytes) {
  const kiln_image* image = &call->kernel->images[call->variant->image];
  const char* stored = (const char*)((uintptr_t)image + (uintptr_t)image->frame);
  if (image->unpacked && kiln_frame.stored != stored) {
    kiln_drop_frame();
    kiln_frame.bytes = malloc(image->unpacked);
    if (!kiln_frame.bytes) return kiln_fail_memory(call);
    if (KILN_UNPACK(kiln_frame.bytes, image->unpacked, stored, image->stored) != image->unpacked) {
      return KILN_FAIL(call, KILN_ERROR_DRIVER, "cannot unpack an image; the library is damaged");
    }
    kiln_frame.stored = stored;
  }
  *bytes = (image->unpacked ? kiln_frame.bytes : stored) + image->offset;
  return KILN_OK;
}

static KILN_INLINE kiln_entry* kiln_ready_entry(const kiln_call* call) {
  const kiln_kernel* kernel = call->kernel;
  kiln_loaded* loaded = __atomic_load_n(&kernel->loaded[call->device->ordinal], __ATOMIC_ACQUIRE);
  if (!loaded) return NULL;
  kiln_entry* entry = &loaded->entries[call->variant - kernel->variants];
  return __atomic_load_n(&entry->function, __ATOMIC_ACQUIRE) ? entry : NULL;
}

static KILN_COLD kiln_status kiln_load_locked(kiln_call* call, kiln_entry** entry) {
  const kiln_kernel* kernel = call->kernel;
  kiln_loaded* loaded = kernel->loaded[call->device->ordinal];
  if (!loaded) {
    loaded = calloc(1, sizeof *loaded + kernel->variant_count * sizeof(kiln_entry) +
                           kernel->image_count * sizeof(kiln_module));
    if (!loaded) return kiln_fail_memory(call);
    loaded->next = kiln_all_loaded;
    loaded->kernel = kernel;
    loaded->ordinal = call->device->ordinal;
    loaded->modules = (kiln_module*)(loaded->entries + kernel->variant_count);
    kiln_all_loaded = loaded;
    __atomic_store_n(&kernel->loaded[loaded->ordinal], loaded, __ATOMIC_RELEASE);
  }
  *entry = &loaded->entries[call->variant - kernel->variants];
  if ((*entry)->function) return KILN_OK;

  kiln_module* module = &loaded->modules[call->variant->image];
  void* function = NULL;
  module->backend = call->backend;
  if (call->backend->load(call, &module->handle, &function)) {
    return kiln_say(", while loading `%s`", kiln_text(call, call->variant->label));
  }
  (*entry)->module = module->handle;
  __atomic_store_n(&(*entry)->function, function, __ATOMIC_RELEASE);
  return KILN_OK;
}

static KILN_COLD kiln_status kiln_load(kiln_call* call, kiln_entry** entry) {
  pthread_mutex_lock(&kiln_load_lock);
  kiln_status status = kiln_load_locked(call, entry);
  pthread_mutex_unlock(&kiln_load_lock);
  return status;
}

static KILN_COLD void kiln_unload_images(void) {
  pthread_mutex_lock(&kiln_load_lock);
  while (kiln_all_loaded) {
    kiln_loaded* loaded = kiln_all_loaded;
    for (uint32_t i = 0; i < loaded->kernel->image_count; i++) {
      if (loaded->modules[i].handle) loaded->modules[i].backend->unload(loaded->modules[i].handle);
    }
    loaded->kernel->loaded[loaded->ordinal] = NULL;
    kiln_all_loaded = loaded->next;
    free(loaded);
  }
  kiln_drop_frame();
  pthread_mutex_unlock(&kiln_load_lock);
}

static KILN_COLD kiln_status kiln_describe(kiln_call* call, kiln_device* devices, int ordinal) {
  if (ordinal < 0 || ordinal >= KILN_MAX_DEVICES) {
    return KILN_FAIL(call, KILN_ERROR_NO_DEVICE, "device %d is past the limit of %d devices",
                     ordinal, KILN_MAX_DEVICES);
  }
  kiln_device* device = &devices[ordinal];
  kiln_status status = KILN_OK;
  pthread_mutex_lock(&kiln_load_lock);
  if (!device->described) {
    device->ordinal = ordinal;
    status = call->backend->describe(call, device);
#if KILN_USES_TUNING
    device->tuned_as = kiln_tuned_as(call, device);
#endif
    __atomic_store_n(&device->described, !status, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&kiln_load_lock);
  call->device = device;
  return status;
}

/* Sets call->device to one of a back end's. */
static KILN_INLINE kiln_status kiln_use_device(kiln_call* call, kiln_device* devices, int ordinal) {
  if ((unsigned)ordinal >= KILN_MAX_DEVICES ||
      !__atomic_load_n(&devices[ordinal].described, __ATOMIC_ACQUIRE)) {
    return kiln_describe(call, devices, ordinal);
  }
  call->device = &devices[ordinal];
  return KILN_OK;
}
