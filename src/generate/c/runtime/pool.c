/* Threads that help callers through their CPU grids. A caller always works on its own grid, so it
 * finishes even if no thread is free or none can be started. */

#include <signal.h>

enum { KILN_MAX_THREADS = 1024 };

/* A thread's floating-point control bits: rounding, flush-to-zero, exception masks and x87
 * precision. They exclude the exception flags. <fenv.h> would be slower, and needs libm. */
typedef uint64_t kiln_fp_modes;

#if defined(__x86_64__)
enum { KILN_X86_EXCEPTION_BITS = 0x3f };

static KILN_INLINE kiln_fp_modes kiln_get_fp_modes(void) {
  uint32_t mxcsr;
  uint16_t x87_control;
  __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(mxcsr), "=m"(x87_control) : : "memory");
  return (uint64_t)x87_control << 32 | (mxcsr & ~(uint32_t)KILN_X86_EXCEPTION_BITS);
}

static KILN_COLD void kiln_write_fp_modes(kiln_fp_modes modes) {
  uint32_t mxcsr;
  uint16_t x87_control = (uint16_t)(modes >> 32);
  __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
  mxcsr = (mxcsr & KILN_X86_EXCEPTION_BITS) | (uint32_t)modes;
  /* The x87 traps if an exception is unmasked while its flag is set. */
  if (~x87_control & KILN_X86_EXCEPTION_BITS) __asm__ volatile("fnclex");
  __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(mxcsr), "m"(x87_control) : "memory");
}
#elif defined(__aarch64__)
static KILN_INLINE kiln_fp_modes kiln_get_fp_modes(void) {
  kiln_fp_modes modes;
  __asm__ volatile("mrs %0, fpcr" : "=r"(modes) : : "memory");
  return modes;
}

static KILN_COLD void kiln_write_fp_modes(kiln_fp_modes modes) {
  __asm__ volatile("msr fpcr, %0" : : "r"(modes) : "memory");
}
#else
#error "CPU kernels need x86-64 or AArch64"
#endif

/* A write is much slower than a read, and is rarely needed. */
static KILN_INLINE void kiln_set_fp_modes(kiln_fp_modes modes) {
  if (kiln_get_fp_modes() != modes) kiln_write_fp_modes(modes);
}

/* Runs the programs from `begin` up to `end`. */
typedef void kiln_cpu_entry(void* const* params, const uint32_t grid[3], uint64_t begin,
                            uint64_t end);

typedef struct kiln_job {
  kiln_cpu_entry* run;
  void* const* params;
  const uint32_t* grid;
  uint64_t next, end, chunk;
  kiln_fp_modes fp_modes; /* the caller's */
  /* The pool's lock guards these. */
  struct kiln_job* older;
  uint32_t vacancies, helpers;
} kiln_job;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t posted, finished;
  kiln_job* jobs;
  uint32_t size;
  bool stopping;
} kiln_pool = {
    PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0, false};
static pthread_t kiln_pool_threads[KILN_MAX_THREADS];

/* Restores the caller's floating-point modes afterwards, in case the kernel changed them. */
static KILN_INLINE void kiln_run_programs(const kiln_job* job, uint64_t begin, uint64_t end) {
  job->run(job->params, job->grid, begin, end);
  kiln_set_fp_modes(job->fp_modes);
}

/* Takes chunks until none is left. Returns how many programs this thread ran. */
static __attribute__((noinline)) uint64_t kiln_work_on(kiln_job* job) {
  for (uint64_t done = 0;;) {
    uint64_t begin = __atomic_fetch_add(&job->next, job->chunk, __ATOMIC_RELAXED);
    if (begin >= job->end) return done;
    uint64_t count = job->end - begin < job->chunk ? job->end - begin : job->chunk;
    kiln_run_programs(job, begin, begin + count);
    done += count;
  }
}

static KILN_COLD void* kiln_pool_thread(void* unused) {
  pthread_mutex_lock(&kiln_pool.lock);
  while (!kiln_pool.stopping) {
    kiln_job* job = kiln_pool.jobs;
    while (job && !job->vacancies) job = job->older;
    if (!job) {
      pthread_cond_wait(&kiln_pool.posted, &kiln_pool.lock);
      continue;
    }
    job->vacancies--;
    job->helpers++;
    pthread_mutex_unlock(&kiln_pool.lock);
    kiln_set_fp_modes(job->fp_modes);
    kiln_work_on(job);
    pthread_mutex_lock(&kiln_pool.lock);
    job->vacancies = 0;
    if (--job->helpers == 0) pthread_cond_broadcast(&kiln_pool.finished);
  }
  pthread_mutex_unlock(&kiln_pool.lock);
  return unused;
}

static KILN_COLD void kiln_pool_grow(uint32_t size) {
  /* The program's signals are for its own threads, but a fault is for whoever caused it. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  while (kiln_pool.size < size && !kiln_pool.stopping &&
         !pthread_create(&kiln_pool_threads[kiln_pool.size], NULL, kiln_pool_thread, NULL)) {
    kiln_pool.size++;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void kiln_pool_post(kiln_job* job, uint32_t helpers) {
  pthread_mutex_lock(&kiln_pool.lock);
  if (kiln_pool.size < helpers) kiln_pool_grow(helpers);
  job->vacancies = helpers;
  job->older = kiln_pool.jobs;
  kiln_pool.jobs = job;
  pthread_mutex_unlock(&kiln_pool.lock);
  pthread_cond_broadcast(&kiln_pool.posted);
}

/* Returns once no other thread is working on the job. */
static void kiln_pool_withdraw(kiln_job* job) {
  pthread_mutex_lock(&kiln_pool.lock);
  kiln_job** link = &kiln_pool.jobs;
  while (*link != job) link = &(*link)->older;
  *link = job->older;
  while (job->helpers) pthread_cond_wait(&kiln_pool.finished, &kiln_pool.lock);
  pthread_mutex_unlock(&kiln_pool.lock);
}

/* Also runs before dlclose takes the threads' code away. */
static KILN_COLD __attribute__((destructor)) void kiln_pool_stop(void) {
  pthread_mutex_lock(&kiln_pool.lock);
  uint32_t size = kiln_pool.stopping ? 0 : kiln_pool.size;
  if (size) kiln_pool.stopping = true;
  pthread_mutex_unlock(&kiln_pool.lock);
  if (!size) return;
  pthread_cond_broadcast(&kiln_pool.posted);
  for (uint32_t i = 0; i < size; i++) pthread_join(kiln_pool_threads[i], NULL);
  pthread_mutex_lock(&kiln_pool.lock);
  kiln_pool.size = 0;
  kiln_pool.stopping = false;
  pthread_mutex_unlock(&kiln_pool.lock);
}

static KILN_COLD void kiln_before_fork(void) {
  pthread_mutex_lock(&kiln_load_lock);
  pthread_mutex_lock(&kiln_pool.lock);
}

static KILN_COLD void kiln_after_fork(void) {
  pthread_mutex_unlock(&kiln_pool.lock);
  pthread_mutex_unlock(&kiln_load_lock);
}

/* The child has none of the other threads, and starts its own when it needs them. */
static KILN_COLD void kiln_after_fork_in_child(void) {
  kiln_pool.jobs = NULL;
  kiln_pool.size = 0;
  kiln_pool.stopping = false;
  pthread_cond_init(&kiln_pool.posted, NULL);
  pthread_cond_init(&kiln_pool.finished, NULL);
  kiln_after_fork();
}

static KILN_COLD __attribute__((constructor)) void kiln_watch_forks(void) {
  pthread_atfork(kiln_before_fork, kiln_after_fork, kiln_after_fork_in_child);
}
