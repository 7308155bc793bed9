"""Clusters in the image, green contexts and per-thread default streams."""

import shutil

import pytest
import yaml

from drivers import StandIn
from runtime.helpers import KERNELS, Library, Machine
from support import run, tool_path, write


@pytest.fixture(params=["mock", pytest.param("real", marks=pytest.mark.gpu)])
def driver(request):
    return StandIn(cuda=["9.0"]) if request.param == "mock" else None


# A kernel's keys, then its block count and cluster size.
CLUSTER_KERNELS = {
    "sixteen": ({"grid": [8, 4]}, 32, 16),
    "explicit_cluster": ({"options": {"num_ctas": 16}}, 64, 16),
    "sized": ({}, 8, 2),
    "sized_with_option": ({"entry": "sized", "options": {"num_ctas": 2}}, 8, 2),
    "sized_square": ({"grid": [3, 2]}, 24, 4),
    "sized_block": ({}, 4, 1),
}


@pytest.mark.parametrize("source", ["clusters.cu", "clusters.ptx"])
def test_cluster_sizes_that_are_compiled_in(driver, source):
    shutil.copy(KERNELS / "clusters.cu", ".")
    if source.endswith(".ptx"):
        run(tool_path("cuda") / "bin/nvcc", "-ptx", "-arch=sm_90a", "clusters.cu")
    defaults = {"source": source, "args": {"out": "i32*"}, "grid": [4], "block": [32, 2]}
    kernels = {name: defaults | keys for name, (keys, _, _) in CLUSTER_KERNELS.items()}
    write(".", {"k.yaml": yaml.safe_dump({"name": "t", "targets": ["sm_90a"], "kernels": kernels})})
    main = "new_context(0);\n"
    for name, (_, block_count, cluster_size) in CLUSTER_KERNELS.items():
        main += f"""{{
            int32_t out[3] = {{0}}, *device = UPLOAD(out);
            OK(t_{name}(kiln_cuda(0), device));
            DOWNLOAD(out, device);
            ON_GPU(out[0] == {block_count} && out[1] == {cluster_size} && out[2] == 64);
        }}"""
    Machine(Library("k.yaml", "out"), driver).run(main)
    if driver:
        sizes = [
            (x * y, launch["cluster"][0] * launch["cluster"][1], launch["block"])
            for launch in driver.calls("launch")
            for x, y, _ in [launch["grid"]]
        ]
        assert sizes == [(*expected, [32, 2, 1]) for _, *expected in CLUSTER_KERNELS.values()]


@pytest.fixture(scope="module")
def sm_count_library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sm_count")
    files = {
        "k.cu": "__global__ void k(int* out, int count) { *out = count; }",
        "k.yaml": """
            name: t
            targets: [sm_90a]
            kernels:
              k:
                source: k.cu
                args:
                  out: {type: i32*, shape: [1], role: zeroed}
                  count: {type: i32, value: sm_count}
                options: {launch_cooperative_grid: true}
                grid: [sm_count]
                block: [1024]
        """,
    }
    write(directory, files)
    return Library(directory / "k.yaml", directory / "out")


SM_COUNT_PTX = """
    .version 8.0
    .target sm_90a
    .address_size 64
    .visible .entry k(.param .u64 out, .param .u32 count) { ret; }
"""
GREEN_CONTEXTS = """
    static CUgreenCtx create_green_context(unsigned sm_count) {
      CUdevResource all, part;
      CUdevResourceDesc descriptor;
      CUgreenCtx green;
      unsigned group_count = 1;
      CU(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
      CU(cuDevSmResourceSplitByCount(&part, &group_count, &all, NULL, 0, sm_count));
      CHECK(part.sm.smCount == sm_count);
      CU(cuDevResourceGenerateDesc(&descriptor, &part, 1));
      CU(cuGreenCtxCreate(&green, descriptor, 0, CU_GREEN_CTX_DEFAULT_STREAM));
      return green;
    }

    static void check_sm_count(CUstream stream, int32_t* device, int32_t expected) {
      int32_t out[1];
      OK(t_k(kiln_cuda(stream), device));
      CU(cuStreamSynchronize(stream));
      DOWNLOAD(out, device);
      ON_GPU(out[0] == expected);
    }
"""
IN_GREEN_CONTEXTS = """
    CUcontext primary, converted;
    CUstream stream;
    int32_t out[1] = {0}, total;
    CU(cuInit(0));
    CU(cuDeviceGetAttribute(&total, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    CU(cuDevicePrimaryCtxRetain(&primary, 0));
    CU(cuCtxSetCurrent(primary));
    int32_t* device = UPLOAD(out);
    CU(cuGreenCtxStreamCreate(&stream, create_green_context(16), CU_STREAM_NON_BLOCKING, 0));
    check_sm_count(stream, device, 16);
    check_sm_count(NULL, device, total);
    CU(cuCtxFromGreenCtx(&converted, create_green_context(32)));
    CU(cuCtxSetCurrent(converted));
    check_sm_count(NULL, device, 32);
    check_sm_count(new_stream(), device, 32);
    check_sm_count(stream, device, 16);
"""


def test_sm_count_is_that_of_the_green_context(sm_count_library, driver):
    Machine(sm_count_library, driver).run(IN_GREEN_CONTEXTS, above=GREEN_CONTEXTS)
    if driver:
        assert [launch["grid"][0] for launch in driver.calls("launch")] == [16, 132, 32, 32, 16]


def test_green_contexts_under_cuda_12_drivers(sm_count_library):
    """Up to 12.3 there are none, and up to 12.9 cuStreamGetCtx rejects their streams."""
    write(".", {"k.ptx": SM_COUNT_PTX})
    manifest = (sm_count_library.folder.parent / "k.yaml").read_text()
    write(".", {"k.yaml": manifest.replace("k.cu", "k.ptx")})
    library = Library("k.yaml", "out")
    driver = StandIn(cuda=["9.0"], cuda_version=12080)
    Machine(library, driver).run(IN_GREEN_CONTEXTS, above=GREEN_CONTEXTS)
    assert [launch["grid"][0] for launch in driver.calls("launch")] == [16, 132, 32, 32, 16]
    driver = StandIn(cuda=["9.0"], cuda_version=12030)
    library.run("OK(t_k(kiln_cuda(0), &(int32_t){0}));", driver=driver)
    assert driver.calls("launch")[0]["grid"] == [132, 1, 1]


@pytest.mark.parametrize("macro", [None, "CUDA_API_PER_THREAD_DEFAULT_STREAM"])
def test_a_null_stream_follows_the_per_thread_macro(gpu_library, macro):
    driver = StandIn(cuda=["9.0"], hip=["gfx90a"])
    main = """
        OK(gpu_fill(kiln_cuda(0), NULL, 1, 1));
        OK(gpu_fill(kiln_cuda((void*)1), NULL, 1, 1));
        OK(gpu_fill(kiln_hip(0), NULL, 1, 1));
    """
    flags = [f"-D{macro}=1", f"-D{macro.replace('CUDA', 'HIP')}"] if macro else []
    gpu_library.run(main, driver=driver, flags=flags)
    null = 2 if macro else 0
    assert [launch["stream"] for launch in driver.calls("launch")] == [null, 1, null]


@pytest.mark.gpu
def test_a_graph_captures_calls_on_the_per_thread_stream(sm_count_library):
    machine = Machine(sm_count_library, None)
    machine.flags.append("-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    machine.run("""
        new_context(0);
        int32_t out[1] = {0}, *device = UPLOAD(out);
        CUgraph graph;
        size_t node_count;
        CU(cuStreamBeginCapture(0, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(t_k(kiln_cuda(0), device));
        CU(cuStreamEndCapture(0, &graph));
        CU(cuGraphGetNodes(graph, NULL, &node_count));
        CHECK(node_count == 2);
    """)
