"""Grids, shared memory, launch attributes, contexts and graphs."""

import pytest

from drivers import StandIn
from runtime.helpers import KERNELS, Library, Machine


def test_grids_at_and_past_their_limits(recorded):
    messages = recorded.run("""
        kiln_queue queue = kiln_cuda(0);
        OK(gpu_any_grid(queue, 65536, 256, 256, 1));
        OK(gpu_any_grid(queue, 0, 65536, 1, 1));
        OK(gpu_fill(queue, NULL, 1, 0));
        FAILS(ARGUMENT, gpu_any_grid(queue, 1, 65536, 1, 1));
        FAILS(ARGUMENT, gpu_any_grid(queue, (1LL << 32) + 1, 1, 1, 1));
        FAILS(ARGUMENT, gpu_any_grid(queue, 0, 1, -1, 1));
        FAILS(ARGUMENT, gpu_any_grid(queue, 1, 1, 1, 1025));
        FAILS(ARGUMENT, gpu_fill(queue, NULL, 1, -4096));
        FAILS(ARGUMENT, gpu_fill(queue, NULL, 1, -1));
    """)
    assert [launch["grid"] for launch in recorded.driver.calls("launch")] == [[65536, 256, 256]]
    assert messages[0].endswith("along y, y, is 65536, and the limit is 65535")
    assert "4294967297" in messages[1]
    assert "is -1" in messages[2]
    assert "block" in messages[3]
    assert messages[4] == "gpu_fill: the call needs n >= 0, but n is -4096"


def test_shared_memory_over_48_kib(machine):
    (message,) = machine.run("""
        new_context(0);
        int32_t out[2] = {0}, *device = UPLOAD(out);
        OK(gpu_staged(kiln_cuda(0), device, 48 * 1024));
        OK(gpu_staged(kiln_cuda(0), device + 1, 227 * 1024 - 16));
        DOWNLOAD(out, device);
        ON_GPU(out[0] == 48 * 1024 + 1 && out[1] == 227 * 1024 - 15);
        FAILS(NO_VARIANT, gpu_staged(kiln_cuda(0), device, 300 * 1024));
    """)
    assert "needs 307216 bytes of shared memory, but the device's limit is 232448" in message


def test_clusters_and_dependent_and_cooperative_launch(machine):
    machine.run("""
        new_context(0);
        kiln_queue queue = kiln_cuda(new_stream());
        int32_t out[10] = {0}, rows[1024] = {0}, *device = UPLOAD(out), *wide = UPLOAD(rows);
        OK(gpu_clustered(queue, device));
        OK(gpu_paired(queue, wide));
        OK(gpu_cooperative(queue, device + 8));
        OK(gpu_fill(queue, device + 9, 41, 1));
        OK(gpu_dependent(queue, device + 9));
        DOWNLOAD(out, device);
        DOWNLOAD(rows, wide);
        for (int i = 0; i < 8; i++) ON_GPU(out[i] == 200 + i % 2);
        for (int i = 0; i < 1024; i++) ON_GPU(rows[i] == i / 256);
        ON_GPU(out[8] == 1);
        ON_GPU(out[9] == 42);
    """)
    if machine.driver:
        keys = ["grid", "cluster", "cooperative", "dependent"]
        one = [1, 1, 1]
        assert [[launch[key] for key in keys] for launch in machine.driver.calls("launch")] == [
            [[8, 1, 1], [2, 1, 1], 0, 0],
            [[8, 1, 1], [2, 1, 1], 0, 0],
            [one, one, 1, 0],
            [one, one, 0, 0],
            [one, one, 0, 1],
        ]


def test_ptx_runs_on_later_devices(machine):
    machine.run("""
        new_context(0);
        int32_t out[1] = {0}, *device = UPLOAD(out);
        OK(gpu_seven(kiln_cuda(0), device));
        DOWNLOAD(out, device);
        ON_GPU(out[0] == 7);
    """)
    if machine.driver:
        assert machine.driver.calls("launch")[0]["arch"] == 75


TAKING_TURNS = """
    static CUcontext contexts[2];

    static void* take_turns(void* number) {
      int32_t *devices[2], out[4] = {0}, value = (int32_t)(size_t)number;
      for (int turn = 0; turn < 10; turn++) {
        CU(cuCtxSetCurrent(contexts[(turn + value) % 2]));
        if (turn < 2) devices[turn] = UPLOAD(out);
        int32_t *device = devices[turn % 2], values[4] = {value, turn};
        OK(gpu_look_up(kiln_cuda(0), device, values, 4));
        OK(gpu_fill(kiln_cuda(0), device + 2, value + turn, 1));
        OK(gpu_staged(kiln_cuda(0), device + 3, 100000));
        if (turn == 0) {
          static float x[16 * 64];
          float* matrix = UPLOAD(x);
          OK(gpu_device_tma(kiln_cuda(0), matrix, matrix, 16));
        }
        DOWNLOAD(out, device);
        ON_GPU(out[0] == value && out[1] == turn && out[2] == value + turn && out[3] == 100001);
      }
      return NULL;
    }
"""


def test_two_contexts_from_eight_threads_and_one_made_again(machine):
    main = """
        contexts[0] = new_context(0);
        contexts[1] = new_context(0);
        in_threads(8, take_turns);
        CU(cuCtxDestroy(contexts[1]));
        contexts[1] = new_context(0);
        in_threads(8, take_turns);
        gpu_unload();
    """
    machine.run(main, above=TAKING_TURNS, sanitizer="thread")
    if machine.driver:
        launches = machine.driver.calls("launch")
        assert len(launches) == 2 * 8 * (10 * 3 + 1)
        assert len({launch["context"] for launch in launches}) == 3
        assert len(machine.driver.calls("load")) == len(machine.driver.calls("unload"))


def test_a_thread_with_no_context_or_another_one(machine):
    above = """
        static int32_t *mine, *primary;
        static CUstream stream;

        static void* with_no_context(void* number) {
          CUcontext current;
          if (number) {
            OK(gpu_fill(kiln_cuda(0), primary, 2, 1));
          } else {
            OK(gpu_fill(kiln_cuda(stream), mine, 1, 1));
            CU(cuCtxGetCurrent(&current));
            CHECK(!current);
          }
          return NULL;
        }
    """
    main = """
        int32_t out[8] = {0}, values[4] = {5, 6, 7, 8};
        CUcontext own = new_context(0), first, current;
        mine = UPLOAD(out);
        stream = new_stream();
        CU(cuDevicePrimaryCtxRetain(&first, 0));
        CU(cuCtxSetCurrent(first));
        primary = UPLOAD(out);
        in_threads(2, with_no_context);
        OK(gpu_look_up(kiln_cuda(stream), mine + 4, values, 4));
        CU(cuCtxGetCurrent(&current));
        CHECK(current == first);
        DOWNLOAD(out, primary);
        ON_GPU(out[0] == 2);
        CU(cuCtxSetCurrent(own));
        DOWNLOAD(out, mine);
        ON_GPU(out[0] == 1 && out[4] == 5 && out[7] == 8);
    """
    machine.run(main, above=above)


@pytest.mark.gpu
def test_a_plain_library_launches_on_another_contexts_stream():
    library = Library(KERNELS / "gpu.yaml", "out", "--target", "sm_90a", "--kernel", "staged")
    Machine(library, None).run("""
        int32_t out[1] = {0};
        CUcontext own = new_context(0);
        int32_t* device = UPLOAD(out);
        CUstream stream = new_stream();
        new_context(0);
        OK(gpu_staged(kiln_cuda(stream), device, 100000));
        CU(cuCtxSetCurrent(own));
        DOWNLOAD(out, device);
        CHECK(out[0] == 100001);
    """)


@pytest.mark.parametrize("preload", [False, True])
def test_graph_capture(machine, preload):
    machine.run(f"""
        new_context(0);
        CUstream stream = new_stream();
        kiln_queue queue = kiln_cuda(stream);
        static float x[16 * 64];
        int32_t out[8] = {{0}}, values[4] = {{5, 6, 7, 8}}, *device = UPLOAD(out);
        float* matrix = UPLOAD(x);
        if ({int(preload)}) OK(gpu_preload(queue));
        CUgraph graph;
        CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(gpu_dependent(queue, device));
        OK(gpu_count(queue, device + 1, 1, 1, 1, 1));
        OK(gpu_staged(queue, device + 2, 100000));
        OK(gpu_seven(queue, device + 3));
        OK(gpu_look_up(queue, device + 4, values, 4));
        OK(gpu_device_tma(queue, matrix, matrix, 16));
        OK(gpu_host_tma(queue, matrix, 10, matrix, 16, 64));
        CU(cuStreamEndCapture(stream, &graph));
        #if REAL_DRIVER
        CUgraphExec replay;
        CU(cuGraphInstantiate(&replay, graph, 0));
        for (int i = 0; i < 3; i++) CU(cuGraphLaunch(replay, stream));
        #endif
        int32_t expected[] = {{3, 1, 100001, 7, 5, 6, 7, 8}};
        DOWNLOAD(out, device);
        DOWNLOAD(x, matrix);
        ON_GPU(!memcmp(out, expected, sizeof out));
        ON_GPU(x[0] == 33 && x[16 * 64 - 1] == 33);
    """)
    if machine.driver:
        kinds = [call["call"] for call in machine.driver.calls()]
        assert ("load" in kinds[kinds.index("launch") :]) != preload
        assert "wait" not in kinds


def test_each_device_gets_its_best_target():
    targets = ["--target", "sm_80", "--target", "sm_90a"]
    library = Library(KERNELS / "gpu.yaml", "out", *targets, "--kernel", "fill")
    driver = StandIn(cuda=["8.6", "9.0", "12.0=Newer GPU"])
    messages = Machine(library, driver).run("""
        CUstream streams[3];
        for (int device = 0; device < 3; device++) {
          new_context(device);
          streams[device] = new_stream();
        }
        OK(gpu_fill(kiln_cuda(streams[0]), NULL, 1, 1));
        OK(gpu_fill(kiln_cuda(streams[1]), NULL, 1, 1));
        FAILS(TARGET, gpu_fill(kiln_cuda(streams[2]), NULL, 1, 1));
        FAILS(TARGET, gpu_preload(kiln_cuda(0)));
        FAILS(TARGET, gpu_fill(kiln_hip(0), NULL, 1, 1));
        FAILS(ARGUMENT, gpu_fill((kiln_queue){0}, NULL, 1, 1));
    """)
    launches = [(launch["device"], launch["arch"]) for launch in driver.calls("launch")]
    assert launches == [(0, 80), (1, 90)]
    for message in messages[:2]:
        assert "built for sm_80, sm_90a, which cannot run on Newer GPU (sm_120)" in message
    assert messages[2].endswith("cannot run on a hip queue")


def test_no_driver_and_no_device(gpu_library):
    main = """
        for (int i = 0; i < 2; i++) FAILS(NO_DEVICE, gpu_fill(kiln_cuda(0), NULL, 1, 1));
        FAILS(NO_DEVICE, gpu_preload(kiln_cuda(0)));
        gpu_unload();
    """
    # Stands for a machine with no driver, even on one that has a driver.
    absent = """
        void* __real_dlopen(const char*, int);
        void* __wrap_dlopen(const char* name, int flags) {
          char missing[99];
          snprintf(missing, sizeof missing, "/missing/%s", name);
          return __real_dlopen(missing, flags);
        }
    """
    hip = "FAILS(NO_DEVICE, gpu_fill(kiln_hip(0), NULL, 1, 1));"
    messages = gpu_library.run(main + hip, above=absent, flags=["-Wl,--wrap=dlopen"])
    assert "no NVIDIA driver is installed" in messages[0]
    assert "libcuda.so.1" in messages[0]
    assert "ROCm is not installed" in messages[-1]
    messages = gpu_library.run(main + hip, driver=StandIn(cuda=[], hip=[]))
    assert "CUDA_ERROR_NO_DEVICE" in messages[0]
    assert "hipErrorNoDevice" in messages[-1]


@pytest.mark.parametrize("failing", ["cuLibraryLoadData", "cuLibraryGetKernel", "cuLaunchKernelEx"])
def test_a_failing_driver_call_is_named_and_leaks_nothing(gpu_library, failing):
    driver = StandIn(cuda=["9.0"], failing=failing)
    main = """
        for (int i = 0; i < 2; i++) FAILS(DRIVER, gpu_device_tma(kiln_cuda(0), NULL, NULL, 16));
        gpu_unload();
    """
    messages = gpu_library.run(main, driver=driver, leaks=True)
    assert f"gpu_device_tma: {failing} failed with CUDA_ERROR_UNKNOWN" in messages[1]


def test_only_the_launched_image_is_loaded_and_only_once(recorded):
    recorded.run("""
        for (int i = 0; i < 3; i++) OK(gpu_optional(kiln_cuda(0), NULL, NULL, 1, 1));
        gpu_unload();
        OK(gpu_optional(kiln_cuda(0), NULL, NULL, 1, 1));
    """)
    kinds = [call["call"] for call in recorded.driver.calls()]
    assert kinds == ["load", "launch", "launch", "launch", "unload", "load", "launch"]


def test_a_launch_takes_no_lock_and_no_memory(gpu_library):
    watched = {
        "malloc": "void* {}(size_t a)",
        "calloc": "void* {}(size_t a, size_t b)",
        "pthread_mutex_lock": "int {}(pthread_mutex_t* a)",
    }
    above = "static int uses;\n"
    for name, declaration in watched.items():
        arguments = "a, b" if name == "calloc" else "a"
        above += f"{declaration.format(f'__real_{name}')};\n{declaration.format(f'__wrap_{name}')}"
        above += f"{{ uses++; return __real_{name}({arguments}); }}\n"
    main = """
        static _Alignas(256) float x[1024];
        for (int round = 0; round < 2; round++) {
          uses = 0;
          OK(gpu_fill(kiln_cuda(0), NULL, 1, 1));
          OK(gpu_fill(kiln_hip(0), NULL, 1, 1));
          OK(gpu_host_tma(kiln_cuda(0), x, 0, x, 16, 64));
          OK(gpu_device_tma(kiln_with_workspace(kiln_cuda(0), x, sizeof x), x, x, 16));
          CHECK(round == 0 ? uses > 0 : uses == 0);
        }
    """
    driver = StandIn(cuda=["9.0"], hip=["gfx90a"], record=False)
    gpu_library.run(main, above=above, driver=driver, flags=[f"-Wl,--wrap={n}" for n in watched])


def test_compressed_images_are_unpacked_on_first_use(machine):
    kernels = ["--kernel", "optional", "--kernel", "seven"]
    library = Library(KERNELS / "gpu.yaml", "out", "--target", "sm_90a", *kernels)
    source = library.source.read_bytes()
    library.generate(compress=True)
    assert library.source.read_bytes() == source
    Machine(library, machine.driver).run("""
        new_context(0);
        int32_t out[8] = {0}, expected[] = {7, 0, 1, 2, 7, 0, 8, 0}, *device = UPLOAD(out);
        OK(gpu_optional(kiln_cuda(0), device + 1, NULL, 1, 3));
        OK(gpu_seven(kiln_cuda(0), device));
        OK(gpu_optional(kiln_cuda(0), device + 4, device, 2, 2));
        DOWNLOAD(out, device);
        ON_GPU(!memcmp(out, expected, sizeof out));
        OK(gpu_preload(kiln_cuda(0)));
        gpu_unload();
    """)
    if machine.driver:
        assert len(machine.driver.calls("load")) == 5
