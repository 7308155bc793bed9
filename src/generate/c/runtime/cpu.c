/* The CPU back end. An image is a shared object, which is loaded from memory. */

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Work that takes less than this is over before another thread can wake. */
enum { KILN_BRIEF_NS = 40000 };

static kiln_device kiln_cpu_device;

static KILN_COLD kiln_status kiln_cpu_describe(kiln_call* call, kiln_device* device) {
  (void)call;
  cpu_set_t cores;
  bool known = !sched_getaffinity(0, sizeof cores, &cores);
  int64_t count = known ? CPU_COUNT(&cores) : sysconf(_SC_NPROCESSORS_ONLN);
  device->sm_count = kiln_min(kiln_max(count, 1), KILN_MAX_THREADS);
  device->shared_limit = INT64_MAX;
  strcpy(device->name, "cpu");
  return KILN_OK;
}

static kiln_status kiln_cpu_enter(kiln_call* call) {
  return kiln_use_device(call, &kiln_cpu_device, 0);
}

static KILN_COLD kiln_status kiln_cpu_fail(const kiln_call* call, const char* step) {
  int number = errno;
  return KILN_FAIL(call, KILN_ERROR_DRIVER, "%s failed: %s", step, strerror(number));
}

/* The path by which an image is loaded: /proc/PID, then `tag`, then a file descriptor. */
typedef struct {
  char tag[136], path[256];
} kiln_image_path;

/* FNV-1a. */
static KILN_COLD uint64_t kiln_hash_bytes(uint64_t hash, const char* bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hash = (hash ^ (uint8_t)bytes[i]) * UINT64_C(0x100000001b3);
  return hash;
}

/* dlopen identifies an object by its path, and descriptors are reused. So the path encodes a hash
 * of the image and its owner, one bit in each redundant "./" or "/". */
static KILN_COLD void kiln_format_tag(const kiln_call* call, const char* image, size_t size,
                                      char* tag) {
  const char* owner = kiln_text(call, call->kernel->functions[0].name);
  uint64_t hash = kiln_hash_bytes(UINT64_C(0xcbf29ce484222325), KILN_LIBRARY, sizeof KILN_LIBRARY);
  hash = kiln_hash_bytes(kiln_hash_bytes(hash, owner, strlen(owner)), image, size);
  tag = stpcpy(tag, "/fd/");
  for (int bit = 0; bit < 64; bit++) tag = stpcpy(tag, hash >> bit & 1 ? "./" : "/");
}

/* For dl_iterate_phdr: copies the path of the loaded object that has the tag. */
static KILN_COLD int kiln_match_tag(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  kiln_image_path* name = data;
  if (!strstr(object->dlpi_name, name->tag)) return 0;
  return snprintf(name->path, sizeof name->path, "%s", object->dlpi_name);
}

/* Not KILN_COLD: with _FORTIFY_SOURCE, glibc warns of any readlink that is not optimized. */
static kiln_status kiln_cpu_open_file(kiln_call* call, const char* image, size_t size, int file,
                                      kiln_image_path* name, void** module) {
  while (size) {
    ssize_t written = write(file, image, size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return kiln_cpu_fail(call, "writing to a memory file");
    image += written;
    size -= (size_t)written;
  }
  /* A debugger that followed /proc/self would read its own files. */
  char process[24] = {0};
  if (readlink("/proc/self", process, sizeof process - 1) < 0) {
    return kiln_cpu_fail(call, "reading /proc");
  }
  snprintf(name->path, sizeof name->path, "/proc/%s%s%d", process, name->tag, file);
  *module = dlopen(name->path, RTLD_NOW);
  return *module ? KILN_OK : KILN_FAIL(call, KILN_ERROR_DRIVER, "dlopen failed: %s", dlerror());
}

/* An image that can start threads or register callbacks is linked as NODELETE, and outlives both
 * NAME_unload and this library. Reusing that copy keeps load/unload cycles from leaking. */
static KILN_COLD kiln_status kiln_cpu_open(kiln_call* call, void** module) {
  const char* image;
  KILN_TRY(kiln_read_image(call, &image));
  size_t size = call->kernel->images[call->variant->image].size;
  kiln_image_path name;
  kiln_format_tag(call, image, size, name.tag);
  if (dl_iterate_phdr(kiln_match_tag, &name)) *module = dlopen(name.path, RTLD_NOW | RTLD_NOLOAD);
  if (*module) return KILN_OK;

  int file = memfd_create(KILN_LIBRARY, MFD_CLOEXEC);
  if (file < 0) return kiln_cpu_fail(call, "memfd_create");
  /* The constructors of the image and of its libraries may change these. */
  kiln_fp_modes fp_modes = kiln_get_fp_modes();
  kiln_status status = kiln_cpu_open_file(call, image, size, file, &name, module);
  kiln_set_fp_modes(fp_modes);
  close(file);
  return status;
}

/* Exit handlers run before this library's destructors in `exit`, and after them in `dlclose`. */
static bool kiln_watches_exit, kiln_is_exiting;

static KILN_COLD void kiln_mark_exiting(void) {
  kiln_is_exiting = true;
}

static KILN_COLD kiln_status kiln_cpu_load(kiln_call* call, void** module, void** function) {
  if (!kiln_watches_exit) kiln_watches_exit = !atexit(kiln_mark_exiting);
  if (!*module) KILN_TRY(kiln_cpu_open(call, module));
  const char* entry = kiln_text(call, call->variant->entry);
  *function = dlsym(*module, entry);
  return *function ? KILN_OK : KILN_FAIL(call, KILN_ERROR_DRIVER, "the image has no %s", entry);
}

static KILN_COLD void kiln_cpu_unload(void* module) {
  kiln_fp_modes fp_modes = kiln_get_fp_modes();
  dlclose(module);
  kiln_set_fp_modes(fp_modes);
}

/* Releases the CPU images when this library is closed. In `exit`, other threads may still be
 * calling them. GPU modules stay with their driver, since launches may be pending. */
static KILN_COLD __attribute__((destructor)) void kiln_cpu_release_images(void) {
  if (!kiln_watches_exit || kiln_is_exiting) return;
  kiln_pool_stop();
  for (kiln_loaded* loaded = kiln_all_loaded; loaded; loaded = loaded->next) {
    for (uint32_t i = 0; i < loaded->kernel->image_count; i++) {
      kiln_module* module = &loaded->modules[i];
      if (module->handle && module->backend->unload != kiln_cpu_unload) module->handle = NULL;
    }
  }
  kiln_unload_images();
}

static __attribute__((noinline)) int64_t kiln_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Whether the whole job would be brief, at the pace of the `done` programs since `start`. */
static __attribute__((noinline)) bool kiln_is_brief(const kiln_job* job, int64_t start,
                                                    uint64_t done) {
  double spent = (double)(kiln_now() - start);
  /* So short a time says more of the clock than of the programs. */
  if (spent < KILN_BRIEF_NS / 16) return true;
  return spent * (double)job->end < (double)KILN_BRIEF_NS * (double)done;
}

static kiln_status kiln_cpu_launch(kiln_call* call, kiln_entry* entry, void** params) {
  kiln_job job = {.params = params, .grid = call->grid, .end = call->blocks};
  job.fp_modes = kiln_get_fp_modes();
  memcpy(&job.run, &entry->function, sizeof job.run);
  if (job.end == 1 || call->sm_count == 1) {
    kiln_run_programs(&job, 0, job.end);
    return KILN_OK;
  }
  /* After a brief call, go alone in growing steps for as long as this one looks brief too. */
  bool was_brief = __atomic_load_n(&entry->brief, __ATOMIC_RELAXED), brief = was_brief;
  for (int64_t start = kiln_now(); brief && job.next < job.end;) {
    uint64_t begin = job.next;
    job.next = begin == 0 ? 1 : begin < job.end / 16 ? begin * 16 : job.end;
    kiln_run_programs(&job, begin, job.next);
    brief = kiln_is_brief(&job, start, job.next);
  }
  uint64_t left = job.end - job.next, threads = (uint64_t)kiln_min(call->sm_count, (int64_t)left);
  if (left) {
    job.chunk = left / (threads * 32) + 1;
    kiln_pool_post(&job, (uint32_t)threads - 1);
    int64_t start = kiln_now();
    uint64_t done = kiln_work_on(&job);
    kiln_pool_withdraw(&job);
    brief = !was_brief && done && kiln_is_brief(&job, start, done);
  }
  if (brief != was_brief) __atomic_store_n(&entry->brief, brief, __ATOMIC_RELAXED);
  return KILN_OK;
}

#if KILN_USES_ZEROED
static kiln_status kiln_cpu_clear(kiln_call* call, kiln_rows rows) {
  (void)call;
  for (size_t row = 0; row < rows.height; row++) {
    memset((void*)(rows.start + row * rows.pitch), 0, rows.width);
  }
  return KILN_OK;
}
#endif

static const kiln_backend kiln_cpu_backend = {
    .grid_limit = {INT32_MAX, INT32_MAX, INT32_MAX},
    .enter = kiln_cpu_enter,
    .describe = kiln_cpu_describe,
    .load = kiln_cpu_load,
    .unload = kiln_cpu_unload,
    .launch = kiln_cpu_launch,
#if KILN_USES_ZEROED
    .clear = kiln_cpu_clear,
#endif
};
