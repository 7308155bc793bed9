"""CPU images, and the threads that share their grids."""

import os

import pytest

from runtime.helpers import KERNELS, Library
from support import STRICT, run, write

CORES = len(os.sched_getaffinity(0))

HELPERS = """
    #include <dirent.h>
    #include <sys/wait.h>
    #include <unistd.h>

    /* So that the pool is tested on a machine of any size. */
    int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t* cores) {
      CPU_ZERO_S(size, cores);
      for (int core = 0; core < 4; core++) CPU_SET_S(core, size, cores);
      return process;
    }

    static inline int count_entries(const char* path) {
      int count = -2;
      DIR* folder = opendir(path);
      while (readdir(folder)) count++;
      closedir(folder);
      return count;
    }

    static int idle_programs;

    static inline int threads_used(kiln_queue queue, int microseconds) {
      uint64_t threads[32];
      OK(host_whose(queue, threads, microseconds, idle_programs, 32));
      int count = 0;
      for (int i = 0, j; i < 32; i++, count += j == i - 1) {
        for (j = 0; threads[j] != threads[i];) j++;
      }
      return count;
    }

    static inline void* visit_grids(void* unused) {
      for (int x = 0; x < 4000; x = x * 3 + 1) {
        int32_t* visits = calloc((size_t)x * 15 + 1, sizeof *visits);
        for (int i = 0; i < 3; i++) OK(host_visit(kiln_cpu(), visits, x, 3, 5));
        for (int i = 0; i <= x * 15; i++) CHECK(visits[i] == (i < x * 15 ? 3 : 0));
        free(visits);
      }
      return unused;
    }
"""


@pytest.fixture
def on_four_cores(cpu_library):
    flags = ["-Wl,--wrap=sched_getaffinity"]
    return lambda main, **options: cpu_library.run(main, above=HELPERS, flags=flags, **options)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_every_program_runs_once_for_concurrent_callers(on_four_cores, sanitizer):
    main = """
        for (int round = 0; round < 2; round++) {
          in_threads(6, visit_grids);
          host_unload();
        }
    """
    on_four_cores(main, sanitizer=sanitizer, leaks=True)


def test_slow_programs_are_shared_out_even_after_brief_calls(on_four_cores):
    on_four_cores("""
        for (int i = 0; i < 20; i++) threads_used(kiln_cpu(), 0);
        CHECK(threads_used(kiln_cpu(), 10000) > 1);
        CHECK(threads_used(kiln_with_threads(kiln_cpu(), 2), 10000) == 2);
        CHECK(threads_used(kiln_with_threads(kiln_cpu(), 1), 100) == 1);

        /* A grid that only starts cheaply is misjudged once at most. */
        for (int i = 0; i < 20; i++) threads_used(kiln_cpu(), 0);
        idle_programs = 20;
        CHECK(threads_used(kiln_cpu(), 10000) + threads_used(kiln_cpu(), 10000) > 2);
    """)


def test_unloading_leaves_no_thread_file_or_mapping(on_four_cores):
    main = """
        int files = count_entries("/proc/self/fd");
        OK(host_preload(kiln_cpu()));
        threads_used(kiln_cpu(), 100);
        CHECK(count_entries("/proc/self/task") == 4 && count_entries("/proc/self/fd") == files);
        host_unload();
        for (int i = 0; count_entries("/proc/self/task") > 1; i++) CHECK(i < 9999 && !usleep(999));
        char line[512];
        FILE* maps = fopen("/proc/self/maps", "r");
        while (fgets(line, sizeof line, maps)) CHECK(!strstr(line, "memfd:host"));
        visit_grids(NULL);
    """
    on_four_cores(main, sanitizer=None)


def test_a_forked_child_starts_its_own_threads(on_four_cores):
    main = """
        threads_used(kiln_cpu(), 100);
        pthread_t busy;
        CHECK(!pthread_create(&busy, NULL, visit_grids, NULL));
        for (int i = 0, status; i < 10; i++) {
          if (fork() == 0) {
            visit_grids(NULL);
            CHECK(threads_used(kiln_cpu(), 2000) > 1);
            host_unload();
            exit(0);
          }
          CHECK(wait(&status) > 0 && status == 0);
        }
        pthread_join(busy, NULL);
    """
    on_four_cores(main, sanitizer=None)


def test_a_shared_library_can_be_closed_while_its_threads_wait(cpu_library):
    run("cc", "-shared", *cpu_library.inputs(), "-o", "libhost.so")
    program = """
        #include <dlfcn.h>
        #include <unistd.h>
        #include "host.h"

        int main(void) {
          for (int i = 0; i < 3; i++) {
            uint64_t threads[8];
            void* library = dlopen("./libhost.so", RTLD_NOW);
            __typeof__(host_whose)* whose = dlsym(library, "host_whose");
            if (whose(kiln_cpu(), threads, 100, 0, 8) || dlclose(library)) return 1;
            if (dlopen("./libhost.so", RTLD_NOW | RTLD_NOLOAD)) return 2;
            if (fork() == 0) _exit(0);
          }
        }
    """
    write(".", {"main.c": program})
    run("cc", *STRICT, f"-I{cpu_library.folder}", "main.c", "-ldl", "-o", "main")
    run("./main")


def test_each_image_is_its_own(cpu_library):
    cpu_library.run("""
        _Alignas(16) int32_t tag;
        for (int n = 1; n <= 30; n++) {
          OK(host_tagged(kiln_cpu(), &tag, n, n % 2 ? 0 : UINT64_MAX));
          CHECK(tag == (n + 9) / 10 * 10);
        }
    """)


def test_compressed_images():
    library = Library(KERNELS / "cpu.yaml", "out", "--kernel", "tagged").generate(compress=True)
    main = """
        _Alignas(16) int32_t tag;
        OK(host_tagged(kiln_cpu(), &tag, 25, 0));
        CHECK(tag == 30);
        host_unload();
    """
    library.run(main, leaks=True)


def test_computed_arguments_and_requirements(cpu_library):
    messages = cpu_library.run(f"""
        int64_t out[2];
        OK(host_report(kiln_cpu(), out, -5, -2));
        CHECK(out[0] == {CORES} && out[1] == -13);
        FAILS(ARGUMENT, host_report(kiln_cpu(), out, 13, 1));
        FAILS(ARGUMENT, host_report(kiln_cpu(), out, 1, 0));
        FAILS(ARGUMENT, host_report(kiln_cpu(), out, 1LL << 32, 1));
        FAILS(ARGUMENT, host_report(kiln_cpu(), out, 1 << 16, 1));
        FAILS(ARGUMENT, host_visit(kiln_cpu(), NULL, INT32_MAX, INT32_MAX, INT32_MAX));
    """)
    assert [message.split(": ", 1)[1] for message in messages] == [
        "the call needs n != 13",
        "cannot compute n * n / d: it divides by zero",
        "cannot compute n * n / d: it overflows 64 bits",
        "the call needs narrow to fit i32, but n * n / d is 4294967296",
        "the grid has over 2^63 programs",
    ]


def test_zeroed_clears_exactly_the_elements_of_any_layout(cpu_library):
    cpu_library.run("""
        srand(1);
        for (int round = 0; round < 20000; round++) {
          int16_t got[1024], expected[1024];
          memset(got, 1, sizeof got);
          memset(expected, 1, sizeof got);
          int64_t size[3], stride[3], range = round % 2 ? 8 : 80;
          for (int i = 0; i < 3; i++) size[i] = rand() % 5, stride[i] = rand() % range - range / 2;
          for (int i = 0; i < size[0] * size[1] * size[2]; i++) {
            int64_t a = i % size[0], b = i / size[0] % size[1], c = i / size[0] / size[1];
            expected[512 + a * stride[0] + b * stride[1] + c * stride[2]] = 0;
          }
          OK(host_clear(kiln_cpu(), got + 512, size[0], size[1], size[2],
                        stride[0], stride[1], stride[2]));
          CHECK(!memcmp(got, expected, sizeof got));
        }
        FAILS(ARGUMENT, host_clear(kiln_cpu(), (int16_t*)16, 4, 1, 1, INT64_MAX / 4, 1, 1));
    """)
