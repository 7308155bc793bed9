"""What reaches a CUDA kernel. The programs check a real GPU's results, and the tests the record."""

import struct

import numpy as np

from runtime.helpers import i32, i64


def test_scalars_arrive_in_their_own_types(machine):
    machine.run("""
        new_context(0);
        double out[7] = {0}, expected[] = {0.125, 1.5, 77, 1.5, -78, 1, 0x123456789ab};
        double* device = UPLOAD(out);
        OK(gpu_scalars(kiln_cuda(0), device, 0.125f, 1.5f, 77, 1.5f, -78, true, 0x123456789ab));
        DOWNLOAD(out, device);
        ON_GPU(!memcmp(out, expected, sizeof out));
    """)
    if machine.driver:
        (launch,) = machine.driver.calls("launch")
        narrow = [b"\x00\x3e", i32(77), b"\xc0\x3f", i32(-78)]
        assert launch["params"][1:] == [b"\0\0\0\x3e", *narrow, b"\1", i64(0x123456789AB)]


def test_floats_narrow_to_the_nearest(recorded):
    # Around every tie of both types, in each binade that fp16 has, and at the ends.
    tails = [
        t + d for t in (0, 0x1000, 0x3000, 0x8000, 0x18000, 0x400000, 0x7FF000) for d in (0, 1)
    ]
    exponents = [0, *range(100, 145), 254, 255]
    bits = [s << 31 | e << 23 | t for s in (0, 1) for e in exponents for t in [*tails, 0x7FFFFF]]
    recorded.run(f"""
        uint32_t bits[] = {{{", ".join(map(hex, bits))}}};
        float values[{len(bits)}];
        memcpy(values, bits, sizeof bits);
        for (int i = 0; i < {len(bits)}; i++) {{
          OK(gpu_scalars(kiln_cuda(0), NULL, 0, values[i], 0, values[i], 0, 0, 0));
        }}
    """)
    params = [launch["params"] for launch in recorded.driver.calls("launch")]
    floats = np.array(bits, np.uint32).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        fp16 = np.frombuffer(b"".join(param[2] for param in params), np.float16)
        np.testing.assert_array_equal(fp16, floats.astype(np.float16))
        bf16 = np.frombuffer(b"".join(b"\0\0" + param[4] for param in params), np.float32)
        step = np.ldexp(1.0, np.maximum(np.frexp(floats)[1], -125) - 8)
        np.testing.assert_array_equal(bf16, (np.rint(floats / step) * step).astype(np.float32))


def test_a_struct_goes_by_value(machine):
    messages = machine.run("""
        new_context(0);
        struct { int64_t scale; int32_t shift, unused[3]; } by = {1000, 7, {0}};
        int64_t out[1] = {0}, *device = UPLOAD(out);
        OK(gpu_affine(kiln_cuda(0), device, true, &by, 42));
        FAILS(ARGUMENT, gpu_affine(kiln_cuda(0), device, true, NULL, 42));
        DOWNLOAD(out, device);
        ON_GPU(out[0] == 42007);
    """)
    assert messages == ["gpu_affine: the call needs by != null"]
    if machine.driver:
        (launch,) = machine.driver.calls("launch")
        assert launch["params"][2:] == [struct.pack("<q4i", 1000, 7, 0, 0, 0), i64(42)]


def test_specialized_arguments_are_left_out(recorded):
    messages = recorded.run("""
        int32_t *x = (int32_t*)0x1000, *bias = (int32_t*)0x2000;
        OK(gpu_optional(kiln_cuda(0), x, NULL, 1, 77));
        OK(gpu_optional(kiln_cuda(0), x, NULL, 2, 77));
        OK(gpu_optional(kiln_cuda(0), x, bias, 2, 77));
        FAILS(NO_VARIANT, gpu_optional(kiln_cuda(0), x, bias, 2, 129));
    """)
    x, bias, hidden = i64(0x1000), i64(0x2000), [i64(0)] * 2
    assert [launch["params"] for launch in recorded.driver.calls("launch")] == [
        [x, i32(77), *hidden],
        [x, i32(2), i32(77), *hidden],
        [x, bias, i32(2), i32(77), *hidden],
    ]
    assert "BLOCK=128" in messages[0]
    assert messages[0].endswith("needs n <= BLOCK, but n is 129")


MATRICES = """
    new_context(0);
    static float x[64 * 64], out[64 * 64];
    for (int i = 0; i < 64 * 64; i++) x[i] = (float)i;
    float *device_x = UPLOAD(x), *device_out = UPLOAD(out);
"""


def test_scratch_is_never_null_and_scales_with_the_grid(machine):
    sizes, small = machine.run(
        MATRICES
        + """
        kiln_queue queue = kiln_cuda(new_stream());
        size_t none, one, four;
        OK(gpu_device_tma_workspace(queue, device_x, device_out, 0, &none));
        OK(gpu_device_tma_workspace(queue, device_x, device_out, 16, &one));
        OK(gpu_device_tma_workspace(queue, device_x, device_out, 64, &four));
        CHECK(none == 0 && one > 0 && four == 4 * one);
        OK(gpu_fill_workspace(queue, NULL, 1, 1000, &none));
        CHECK(none == 0);

        OK(gpu_device_tma(queue, device_x, device_out, 64));
        char* workspace = UPLOAD(x);
        printf("%zu %zu\\n", four, (size_t)workspace);
        OK(gpu_device_tma(kiln_with_workspace(queue, workspace, four), device_out, device_x, 64));
        FAILS(WORKSPACE, gpu_device_tma(kiln_with_workspace(queue, workspace, four - 1),
                                        device_x, device_out, 64));
        OK(gpu_device_tma(kiln_with_workspace(queue, workspace + 1, four + 255),
                          device_x, device_out, 64));
        DOWNLOAD(out, device_out);
        for (int i = 0; i < 64 * 64; i++) ON_GPU(out[i] == i + 3);
    """
    )
    size, workspace = map(int, sizes.split())
    assert small.endswith(f"the workspace has {size - 1} bytes, but the call needs {size}")
    if machine.driver:
        allocate, first, free, *given = machine.driver.calls("allocate", "launch", "free")
        assert (allocate["size"], free["pointer"]) == (size, allocate["pointer"])
        scratch = [launch["params"][3] for launch in (first, *given)]
        assert scratch == [i64(allocate["pointer"]), i64(workspace), i64(workspace + 128)]


def test_the_pool_keeps_scratch_memory_unless_the_program_has_said_otherwise(machine):
    machine.run(
        MATRICES
        + """
        CUmemoryPool pool;
        CU(cuDeviceGetMemPool(&pool, 0));
        for (cuuint64_t own = 0, kept; own < 2; own++) {
          CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &own));
          OK(gpu_device_tma(kiln_cuda(0), device_x, device_out, 64));
          CU(cuCtxSynchronize());
          CU(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept));
          CHECK(kept == (own ? own : 64 << 20));
          gpu_unload();
        }
    """
    )


def test_an_integer_after_a_host_descriptor_arrives_intact(machine):
    messages = machine.run(
        MATRICES
        + """
        OK(gpu_host_tma(kiln_cuda(0), device_x, 1234, device_out, 30, 128));
        DOWNLOAD(out, device_out);
        for (int i = 0; i < 64 * 64; i++) {
          ON_GPU(out[i] == (i < 30 * 64 ? i / 64 * 128 + i % 64 + 1234 : 0));
        }
        FAILS(ARGUMENT, gpu_host_tma(kiln_cuda(0), device_x, 0, device_out, 30, 65));
        CHECK(gpu_host_tma(kiln_cuda(0), device_x + 1, 0, device_out, 30, 64));
    """
    )
    assert "stride" in messages[0]
    if machine.driver:
        x, out, launch = machine.driver.calls("tensor_map", "launch")
        assert [(axis["size"], axis["stride"]) for axis in x["axes"]] == [(64, 0), (30, 512)]
        maps = [param[:8] for param in launch["params"] if len(param) == 128]
        assert maps == [i64(x["address"]), i64(out["address"])]
        assert i32(1234) in launch["params"]


def test_zeroed_clears_elements_and_not_the_gaps(machine):
    machine.run("""
        new_context(0);
        int32_t out[3 * 8];
        for (int i = 0; i < 24; i++) out[i] = 99;
        int32_t *device = UPLOAD(out), *idle = UPLOAD(out);
        OK(gpu_count(kiln_cuda(0), device, 8, 3, 5, 3));
        DOWNLOAD(out, device);
        for (int i = 0; i < 24; i++) CHECK(out[i] == (i % 8 < 5 ? REAL_DRIVER : 99));
        OK(gpu_count(kiln_cuda(0), idle, 8, 3, 8, 0));
        DOWNLOAD(out, idle);
        for (int i = 0; i < 24; i++) CHECK(out[i] == 0);
    """)
    if machine.driver:
        calls = machine.driver.calls("clear", "launch")
        shapes = [(call.get("width"), call.get("height")) for call in calls]
        assert shapes == [(20, 3), (None, None), (96, 1)]


def test_streams_take_turns_with_a_symbol(machine):
    messages = machine.run("""
        new_context(0);
        CUstream streams[] = {new_stream(), new_stream()};
        int32_t out[8 * 4] = {0}, *device = UPLOAD(out);
        for (int i = 0; i < 8; i++) {
          int32_t values[] = {4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3};
          OK(gpu_look_up(kiln_cuda(streams[i % 2]), device + 4 * i, values, 4));
        }
        DOWNLOAD(out, device);
        for (int i = 0; i < 32; i++) ON_GPU(out[i] == i);
        FAILS(ARGUMENT, gpu_look_up(kiln_cuda(0), device, out, 5));
        FAILS(ARGUMENT, gpu_look_up(kiln_cuda(0), device, NULL, 4));
    """)
    assert messages == [
        "gpu_look_up: values has 20 bytes, but the symbol table holds 16",
        "gpu_look_up: values is null",
    ]
    if machine.driver:
        calls = machine.driver.calls("wait", "copy", "launch", "signal")[:8]
        assert [call["call"] for call in calls] == ["wait", "copy", "launch", "signal"] * 2
        assert calls[3]["event"] == calls[4]["event"]
        assert calls[3]["stream"] != calls[4]["stream"]
        assert calls[5]["bytes"] == struct.pack("<4i", 4, 5, 6, 7).hex()
