"""A CPU kernel leaves the caller's floating-point modes alone, and is always safe to unload."""

import shutil

import pytest

from cfamily.helpers import project, toolchain_with
from support import STRICT, run, write

FP_MODE_HELPERS = r"""
    #include <stdint.h>

    #ifdef __x86_64__
    /* Rounding upward, flush-to-zero and denormals-are-zero; x87 rounding and precision. */
    #define OTHER_MODES UINT64_C(0x90000c040)
    static inline uint64_t get_modes(void) {
      uint16_t x87;
      __asm__ volatile("fnstcw %0" : "=m"(x87));
      return (uint64_t)x87 << 24 | (__builtin_ia32_stmxcsr() & 0xffc0);
    }
    static inline void set_modes(uint64_t modes) {
      uint16_t x87 = modes >> 24;
      __asm__ volatile("fldcw %0" : : "m"(x87));
      __builtin_ia32_ldmxcsr(modes & 0xffc0);
    }
    #else
    /* Rounding upward, and flush-to-zero. */
    #define OTHER_MODES UINT64_C(0x1400000)
    static inline uint64_t get_modes(void) { return __builtin_aarch64_get_fpcr(); }
    static inline void set_modes(uint64_t modes) { __builtin_aarch64_set_fpcr(modes); }
    #endif
"""

FP_MODE_KERNEL = """
    #include <kiln_cpu.h>
    #include <pthread.h>
    #include <unistd.h>
    #include "modes.h"

    static void toggle_modes(void) { set_modes(get_modes() ^ OTHER_MODES); }
    __attribute__((constructor)) static void on_load(void) { toggle_modes(); }
    __attribute__((destructor)) static void on_unload(void) { toggle_modes(); }

    void k(uint64_t* modes, uint64_t* threads, _Bool toggles) {
      modes[kiln_program_id(0)] = get_modes();
      threads[kiln_program_id(0)] = pthread_self();
      if (toggles) toggle_modes();
      usleep(5000);
    }
"""

FP_MODE_PROGRAM = """
    #define _GNU_SOURCE
    #include <assert.h>
    #include <sched.h>
    #include "lib.h"
    #include "modes.h"

    int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t* cores) {
      CPU_ZERO_S(size, cores);
      for (int core = 0; core < 4; core++) CPU_SET_S(core, size, cores);
      return process;
    }

    int main(void) {
      int pool_program_count = 0;
      for (int round = 0; round < 8; round++) {
        uint64_t expected = get_modes() ^ OTHER_MODES, modes[16], threads[16];
        int count = round < 6 ? 16 : 1;
        set_modes(expected);
        assert(!lib_k(kiln_cpu(), modes, threads, round & 2, count));
        assert(get_modes() == expected);
        for (int i = 0; i < count; i++) {
          assert(modes[i] == expected);
          pool_program_count += threads[i] != threads[0];
        }
      }
      assert(pool_program_count > 0);
      uint64_t expected = get_modes();
      lib_unload();
      assert(get_modes() == expected);
    }
"""


@pytest.mark.parametrize(
    ("cc", "emulator"),
    [("cc", []), ("aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])],
)
def test_floating_point_modes_reach_the_pool_and_never_leak_back(cc, emulator):
    args = {"modes": "u64*", "threads": "u64*", "toggles": "bool"}
    project("c", FP_MODE_KERNEL, args=args, host_args={"count": "i32"}, grid=["count"])
    write(".", {"modes.h": FP_MODE_HELPERS, "main.c": FP_MODE_PROGRAM})
    run("kiln", "build", "kernels.yaml", "--out", "out", env=toolchain_with(cc=shutil.which(cc)))
    libraries = ["out/lib/liblib.a", "-Wl,--wrap=sched_getaffinity", "-ldl", "-lpthread"]
    run(cc, *STRICT, "-Iout/include", "main.c", *libraries, "-o", "main")
    run(*emulator, "./main")


UNLOAD_KERNELS = {
    "openmp": """
        void k(float* x) {
          #pragma omp parallel num_threads(2)
          #pragma omp master
          x[kiln_program_id(0)] += 1;
        }""",
    "detached thread": """
        #include <thread>
        void k(float* x) {
          std::thread([] { for (int i = 0; i < 5; i++) usleep(1000); }).detach();
          x[kiln_program_id(0)] += 1;
        }""",
    "thread_local": """
        #include <vector>
        thread_local std::vector<float> ones(100, 1);
        void k(float* x) { x[kiln_program_id(0)] += ones[7]; }""",
    "pthread key": """
        #include <pthread.h>
        static pthread_key_t key;
        static int status = pthread_key_create(&key, [](void*) { usleep(1); });
        void k(float* x) { x[kiln_program_id(0)] += !pthread_setspecific(key, x); }""",
    "static destructor": """
        #include <vector>
        static std::vector<float> ones(100, 1);
        void k(float* x) { x[kiln_program_id(0)] += ones[7]; }""",
}

UNLOAD_PROGRAM = """
    #define _GNU_SOURCE
    #include <assert.h>
    #include <dlfcn.h>
    #include <link.h>
    #include <pthread.h>
    #include <string.h>
    #include <unistd.h>
    #include "lib.h"

    static int count_image(struct dl_phdr_info* object, size_t size, void* count) {
      *(int*)count += size && strstr(object->dlpi_name, "/fd/");
      return 0;
    }

    static void* run_cycles(void* unused) {
      for (int cycle = 0; cycle < 12; cycle++) {
        void* library = dlopen("./out/lib/liblib.so", RTLD_NOW);
        __typeof__(lib_k)* k = dlsym(library, "lib_k");
        __typeof__(lib_unload)* unload = dlsym(library, "lib_unload");
        float x[4] = {0};
        assert(!k(kiln_cpu(), x));
        unload();
        assert(!k(kiln_cpu(), x) && x[0] == 2 && x[3] == 2);
        if (cycle % 2) unload();
        assert(!dlclose(library));
        usleep(2000);
      }
      return unused;
    }

    int main(void) {
      pthread_t thread;
      assert(!pthread_create(&thread, NULL, run_cycles, NULL) && !pthread_join(thread, NULL));
      run_cycles(NULL);
      int image_count = 0;
      dl_iterate_phdr(count_image, &image_count);
      assert(image_count == RESIDENT_COUNT);

      /* The process exits with the library open. */
      float x[4] = {0};
      __typeof__(lib_k)* k = dlsym(dlopen("./out/lib/liblib.so", RTLD_NOW), "lib_k");
      assert(!k(kiln_cpu(), x));
    }
"""


@pytest.mark.parametrize("name", UNLOAD_KERNELS)
def test_unloading_neither_crashes_nor_leaks(name):
    source = "#include <kiln_cpu.h>\n#include <unistd.h>\n" + UNLOAD_KERNELS[name]
    project("c++", source, flags=["-fopenmp"], grid=[4])
    run("kiln", "build", "kernels.yaml", "--out", "out")
    write(".", {"main.c": UNLOAD_PROGRAM})
    resident_count = f"-DRESIDENT_COUNT={int(name != 'static destructor')}"
    run("cc", *STRICT, resident_count, "-Iout/include", "main.c", "-ldl", "-lpthread", "-o", "main")
    run("./main", timeout=60)
