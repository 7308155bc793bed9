"""The launcher's parameters are those of the binary, under each version of Triton."""

import struct
from pathlib import Path

import pytest

from support import run, tool_path, write
from triton_kernels.helpers import (
    HEAD,
    build,
    error,
    images,
    manifest,
    source,
    sources_of,
    toolchain_with,
    variants,
)

SHIFT = """
    @triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
    @triton.jit
    def shift(x, bias, stride, n, flag, HAS_BIAS: tl.constexpr, scale=0.125, extra=None):
        i = tl.arange(0, 64)
        v = tl.load(x + i * stride, mask=flag & (i < n)) * scale
        if HAS_BIAS:
            v += tl.load(bias + i)
        tl.store(x + i, v)
    """
SHIFT_ARGS = {
    "n": "i32",
    "x": "fp32*",
    "flag": "bool",
    "bias": {"type": "const fp32*", "specialize": [None, "any"]},
    "stride": {"type": "i32", "specialize": [1]},
    "HAS_BIAS": {"type": "bool", "value": "bias != null", "specialize": [False, True]},
}
COPY = """
    @triton.jit
    def copy(tile, n):
        tile.store([n, 0], tile.load([0, 0]))
    """
TILE = {"type": "bf16*", "shape": ["rows", 256], "descriptor": ["ROWS", 64]}


@pytest.mark.parametrize(("version", "hidden"), [("3.3.1", 1), ("pinned", 2), ("3.9.0", 2)])
def test_arguments_bind_by_name_around_what_is_compiled_in(version, hidden):
    write(".", {"k.py": source(HEAD, SHIFT)})
    manifest("shift", args=SHIFT_ARGS, targets=["sm_80", "gfx942"])
    build(*toolchain_with(version))
    without, with_bias, on_amd, _ = variants()
    (bits,) = struct.unpack("<i", struct.pack("<f", 0.125))
    rest = [{"arg": "n"}, {"arg": "flag"}, {"computed": {"type": "i32", "value": str(bits)}}]
    assert sources_of(without) == [{"arg": "x"}, *rest, *["zero"] * hidden]
    assert sources_of(with_bias) == [{"arg": "x"}, {"arg": "bias"}, *rest, *["zero"] * hidden]
    assert [param["offset"] for param in without["params"]][:5] == [0, 8, 12, 16, 24]
    assert sources_of(on_amd)[:4] == [{"arg": "x"}, *rest]
    assert (int(without["block"][0]), int(on_amd["block"][0])) == (128, 256)


@pytest.mark.parametrize(("version", "flags"), [("pinned", 1), ("3.9.0", 2)])
def test_a_descriptor_is_a_tensor_map_only_where_there_is_hardware(version, flags):
    write(".", {"k.py": source(HEAD, COPY)})
    keys = {"args": {"tile": TILE, "n": "i32"}, "host_args": {"rows": "i32"}}
    manifest("copy", targets=["sm_80", "sm_90a"], constants={"ROWS": 32}, **keys)
    build(*toolchain_with(version))
    by_target = {variant["target"]: variant for variant in variants()}
    sizes = {name: [p["size"] for p in variant["params"]] for name, variant in by_target.items()}
    end = [4, 4, 8, 8, 4, 8, 8]
    assert sizes == {"sm_80": [8] * 5 + [1] * flags + end, "sm_90a": [128, *end]}
    # The driver's numbers for bfloat16 and a 128-byte swizzle.
    tensor_map = {"arg": "tile", "data_type": 9, "swizzle": 3, "block": [32, 64]}
    assert sources_of(by_target["sm_90a"])[0] == {"tensor_map": tensor_map}


def test_the_oldest_triton_refuses_descriptors():
    write(".", {"k.py": source(HEAD, COPY)})
    keys = {"args": {"tile": TILE, "n": "i32"}, "host_args": {"rows": "i32"}}
    manifest("copy", constants={"ROWS": 32}, **keys)
    assert "need Triton 3.4" in error(*toolchain_with("3.3.1"))


def test_scratch_clusters_and_launch_attributes():
    kernel = """
        @triton.jit
        def fill(out, rows):
            tile = tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [64, 64])
            tile.store([0, 0], tl.full([64, 64], 1, tl.int32))
        """
    write(".", {"k.py": source(HEAD, kernel)})
    options = {"num_ctas": 2, "launch_pdl": True, "launch_cooperative_grid": True}
    manifest(args={"out": "i32*", "rows": "i32"}, options=options)
    build()
    (variant,) = variants()
    assert sources_of(variant)[2:] == [{"scratch": {"bytes_per_block": 128, "align": 128}}, "zero"]
    assert variant["launch"] == {"cluster": [2, 1, 1], "cooperative": True, "dependent": True}


def test_constants_keep_their_python_types():
    kernel = """
        @triton.jit
        def fill(out, E: tl.constexpr, S: tl.constexpr, B: tl.constexpr, N: tl.constexpr,
                 I: tl.constexpr, F: tl.constexpr, INF: tl.constexpr, NAME: tl.constexpr,
                 D: tl.constexpr, T: tl.constexpr, DEFAULT: tl.constexpr = "kept"):
            tl.static_assert(E == "" and S == "a,b:c")
            tl.static_assert(B is True and N is None)
            tl.static_assert(I == -1 and F == 1e-5)
            tl.static_assert(INF > 1e308 and DEFAULT == "kept")
            tl.static_assert(NAME + "!" == "bf16!" and D.is_bf16())
            tl.store(out, tl.full([], 1, T))
        """
    write(".", {"k.py": source(HEAD, kernel)})
    plain = {"E": "", "S": "a,b:c", "B": True, "N": None, "I": -1, "F": 1e-5}
    constants = {**plain, "INF": float("inf"), "NAME": "bf16", "D": "tl.bfloat16"}
    manifest(args={"out": "T*"}, types={"T": ["fp16", "u8"]}, constants=constants)
    build()
    assert len(images()) == 2


def test_the_image_is_the_one_that_triton_compile_gives():
    kernel = "@triton.jit\ndef fill(out):\n    tl.store(out + tl.arange(0, 1024), 1)"
    peer = """
        import k, triton
        aligned = {(0,): [["tt.divisibility", 16]]}
        source = triton.compiler.ASTSource(k.fill, {"out": "*i32"}, {}, aligned)
        target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        open("peer.cubin", "wb").write(triton.compile(source, target).asm["cubin"])
        """
    write(".", {"k.py": source(HEAD, kernel), "peer.py": peer})
    manifest(aligned=["out"], fallback=False)
    build()
    env = {"TRITON_DISABLE_LINE_INFO": 1, "TRITON_CACHE_DIR": Path("cache").absolute()}
    run(tool_path("python"), "peer.py", env=env)
    assert images() == [Path("peer.cubin").read_bytes()]
