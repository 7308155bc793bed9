"""The HIP back end, against a stand-in that reads each hsaco's own metadata."""

import json
import struct

import pytest

from drivers import StandIn
from runtime.helpers import KERNELS, Library, Machine, i32, i64


@pytest.fixture
def amd(gpu_library):
    return Machine(gpu_library, StandIn(hip=["gfx90a", "gfx90a", "gfx1100=Other GPU"]), "hip")


def test_parameters_match_the_hsaco(amd):
    amd.run(
        """
        struct { int64_t scale; int32_t shift, unused[3]; } by = {1000, 7, {0}};
        OK(gpu_affine(kiln_hip(0), NULL, true, &by, 42));
        OK(gpu_optional(kiln_hip(0), (int32_t*)0x1000, NULL, 1, 77));
        gpu_unload();
        """,
        leaks=True,
    )
    affine, optional = amd.driver.calls("launch")
    assert affine["params"] == [i64(0), b"\1", struct.pack("<q4i", 1000, 7, 0, 0, 0), i64(42)]
    assert optional["params"] == [i64(0x1000), i32(77), i64(0), i64(0)]
    assert optional["block"] == [4 * 64, 1, 1]


def test_a_launch_goes_to_its_streams_device(amd):
    above = """
        static hipStream_t streams[3];

        static void* launch(void* number) {
          int device;
          OK(gpu_fill(kiln_hip(streams[(size_t)number % 2]), NULL, 1, 1));
          CHECK(!hipGetDevice(&device) && device == 0);
          return NULL;
        }
    """
    main = """
        for (int i = 0; i < 3; i++) CHECK(!hipSetDevice(i) && !hipStreamCreate(&streams[i]));
        in_threads(8, launch);
        FAILS(TARGET, gpu_fill(kiln_hip(0), NULL, 1, 1));
        FAILS(TARGET, gpu_seven(kiln_hip(0), NULL));
    """
    messages = amd.run(main, above=above, sanitizer="thread")
    assert sorted(call["device"] for call in amd.driver.calls("load")) == [0, 1]
    assert sorted(call["device"] for call in amd.driver.calls("launch")) == [0] * 4 + [1] * 4
    assert "gfx90a, which cannot run on Other GPU (gfx1100)" in messages[0]
    assert messages[1].endswith("cannot run on a hip queue")


def test_limits_are_the_devices_own(amd):
    messages = amd.run("""
        OK(gpu_any_grid(kiln_hip(0), 1, 65536, 1, 1));
        FAILS(ARGUMENT, gpu_any_grid(kiln_hip(0), 1 << 22, 1, 1, 1024));
        OK(gpu_staged(kiln_hip(0), NULL, 65536 - 16));
        FAILS(NO_VARIANT, gpu_staged(kiln_hip(0), NULL, 65536));
    """)
    assert "4294967296 threads along x" in messages[0]
    assert "needs 65552 bytes of shared memory, but the device's limit is 65536" in messages[1]


def test_zeroed_and_symbols(amd):
    amd.run("""
        int32_t out[6] = {9, 9, 9, 9, 9, 9}, expected[] = {0, 0, 9, 0, 0, 9};
        OK(gpu_count(kiln_hip(0), out, 3, 2, 2, 2));
        CHECK(!memcmp(out, expected, sizeof out));
        OK(gpu_look_up(kiln_hip(0), NULL, out, 4));
        FAILS(ARGUMENT, gpu_look_up(kiln_hip(0), NULL, out, 5));
    """)
    (copy,) = amd.driver.calls("copy")
    assert copy["bytes"] == struct.pack("<4i", 0, 0, 9, 0).hex()


def test_cooperative_launch(amd):
    amd.run("OK(gpu_together(kiln_hip(0)));")
    assert amd.driver.calls("launch")[0]["cooperative"] == 1


def test_scratch_is_allocated_around_the_launch_or_taken_from_a_workspace():
    library = Library(KERNELS / "gpu.yaml", "out", "--kernel", "optional", "--target", "gfx90a")
    # Triton asks for no scratch on AMD, though its kernels have the parameter.
    path = library.bundle / "index.json"
    index = json.loads(path.read_text())
    for variant in index["functions"][0]["variants"]:
        variant["params"][-2]["source"] = {"scratch": {"bytes_per_block": 384, "align": 128}}
    path.write_text(json.dumps(index))
    amd = Machine(library.generate(), StandIn(hip=["gfx90a"]), "hip")
    (small,) = amd.run("""
        hipStream_t stream;
        size_t size;
        int32_t* x = (int32_t*)0x1000;
        CHECK(!hipStreamCreate(&stream));
        kiln_queue queue = kiln_hip(stream);
        OK(gpu_optional_workspace(queue, x, NULL, 1, 77, &size));
        CHECK(size == 384);
        OK(gpu_optional(queue, x, NULL, 1, 77));
        OK(gpu_optional(kiln_with_workspace(queue, (void*)0x2001, 511), x, NULL, 1, 77));
        FAILS(WORKSPACE,
              gpu_optional(kiln_with_workspace(queue, (void*)0x2000, 383), x, NULL, 1, 77));
    """)
    allocate, first, free, given = amd.driver.calls("allocate", "launch", "free")
    assert (allocate["size"], free["pointer"]) == (384, allocate["pointer"])
    assert [first["params"][-2], given["params"][-2]] == [i64(allocate["pointer"]), i64(0x2080)]
    assert small.endswith("the workspace has 383 bytes, but the call needs 384")

    for failing, calls in [("hipMallocAsync", []), ("hipModuleLaunchKernel", ["allocate", "free"])]:
        amd = Machine(library, StandIn(hip=["gfx90a"], failing=failing), "hip")
        (message,) = amd.run("FAILS(DRIVER, gpu_optional(kiln_hip(0), (int32_t*)16, NULL, 1, 77));")
        assert failing in message
        assert [call["call"] for call in amd.driver.calls("allocate", "launch", "free")] == calls
