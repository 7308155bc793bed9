import json
import shutil
import struct
from pathlib import Path

import pytest

from drivers import StandIn
from support import ROOT, STRICT, run, write

EXAMPLE = ROOT / "examples/akg"
HEAD = "name: k\ntargets: sm_70\nkernels:\n  k:\n    source: double2d.ptx\n"
CALLER = """
    #include <stdio.h>
    #include "k.h"
    int main(void) {
      float *a = (float*)4096, *out = (float*)8192;
      %s
    }
"""


@pytest.fixture(autouse=True)
def example(in_a_fresh_folder):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)


def change_mapping(name, **changes):
    with open(name) as file:
        mapping = json.load(file)
    write(".", {name: json.dumps({**mapping, **changes}, indent=1)})


def launch(kernel, *calls):
    write(".", {"k.yaml": HEAD + kernel})
    run("kiln", "build", "k.yaml", "--out", "out")
    lines = (f"puts(kiln_status_message(k_k(kiln_cuda(0), a, out, {call})));" for call in calls)
    write(".", {"main.c": CALLER % " ".join(lines)})
    run(
        "cc",
        *STRICT,
        "-Iout/include",
        "main.c",
        "out/lib/libk.a",
        "-ldl",
        "-lpthread",
        "-o",
        "main",
    )
    driver = StandIn(cuda=["9.0"])
    return run("./main", env=driver.env).stdout.splitlines(), driver.calls("launch")


def test_memrefs_have_the_device_shape_and_fake_outputs_are_left_out():
    shapes = {"hostShapes": [["s0", "2", "s1"]] * 3, "deviceShapes": [["s0*2", "s1"]] * 3}
    change_mapping("double2d.json", **shapes)
    kernel = """\
    mapping: {file: double2d.json, outputs: -1, fake_outputs: [-2]}
    args: {a: const fp32*, fake: fp32*, out: fp32*}
"""
    messages, (call,) = launch(kernel, "5, 40")
    assert messages == ["ok"]
    assert (call["grid"], call["block"]) == ([5, 2, 1], [32, 1, 1])
    values = [struct.unpack("q", param)[0] for param in call["params"]]
    assert values == [4096, 4096, 0, 10, 40, 40, 1, 8192, 8192, 0, 10, 40, 40, 1, 32]


def test_shapes_that_share_a_symbol_must_agree():
    kernel = """\
    mapping: double2d.json
    args: {a: {type: const fp32*, shape: [m, n]}, out: {type: fp32*, shape: [m, k]}}
    host_args: {m: i64, n: i64, k: i64}
"""
    messages, calls = launch(kernel, "2, 8, 8", "2, 8, 9")
    assert messages[0] == "ok"
    assert "k == n" in messages[1]
    assert len(calls) == 1


def test_shapes_come_from_the_shape_file_beside_the_mapping():
    run("compile-kernel", "kernels.yaml", "--out", "before", "--sums", "before/sums")
    shutil.copy("double2d.json", "double2d_shape_info.json")
    change_mapping("double2d.json", hostShapes=None, deviceShapes=None, runtimeVars=None)
    run("compile-kernel", "kernels.yaml", "--out", "after", "--depfile", "deps")
    run("sha256sum", "-c", "../before/sums", cwd="after")
    run("grep", "double2d_shape_info.json", "deps")


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("Fused_Sub_Add.json", {"sha256": "0" * 64}, "Fused_Sub_Add.ptx does not have this sha256"),
        ("Fused_Sub_Add.json", {"threadIdx.x": 0}, "needs a positive number"),
        ("Fused_Sub_Add.json", {"blockIdx.y": None}, "needs `blockIdx.y`"),
        ("Fused_Sub_Add.json", {"kernelName": "other"}, "other"),
        ("double2d.json", {"blockIdx.x": ["s7", 1]}, "binds `s7`"),
        ("double2d.json", {"blockIdx.y": 1}, "cuts no axis"),
        ("double2d.json", {"hostShapes": None}, "no file double2d_shape_info.json"),
        ("double2d.json", {"deviceShapes": [["s0"]]}, "`hostShapes` has 2 tensors"),
    ],
)
def test_a_malformed_mapping_is_a_clear_error(name, changes, message):
    change_mapping(name, **changes)
    assert message in run("compile-kernel", "kernels.yaml", "--out", "bundle", status=1).stderr


@pytest.mark.gpu
def test_the_example_runs_right():
    assert "4 passed, 0 failed" in run("kiln", "test", "kernels.yaml", "--out", "out", "-v").stdout


STATIC_PTX = """
    .version 8.0
    .target sm_70
    .address_size 64
    .func add_one(.param .b64 address) {
      .reg .b64 %rd;
      ld.param.u64 %rd, [address];
      red.add.f32 [%rd], 0f3F800000;
      ret;
    }
    .visible .entry k_kernel(.param .u64 k_0, .param .u64 k_1, .param .u64 k_2) {
      .reg .pred p;
      .reg .f32 %f;
      .reg .b32 %r;
      .reg .b64 %x, %a, %b, %rd<3>;
      .shared .f32 partial;
      ld.param.u64 %x, [k_0];
      ld.param.u64 %rd1, [k_1];
      ld.param.u64 %rd2, [k_2];
      cvta.to.global.u64 %a, %rd1;
      ld.global.u64 %rd0, [%x];
      add.s64 %b, %rd2, %rd0;
      st.global.f32 [%a], %f;
      BODY
      ret;
    }
"""
ATOMIC_ADD = "atom.global.add.f32 %f, [%b+4], %f;"


def write_static_kernel(body, outputs=(1, 2), **last_tensor):
    dimensions = {f"{name}.{axis}": 1 for name in ["blockIdx", "threadIdx"] for axis in "xyz"}
    tensor = {"type": "fp32*", "shape": [8]}
    last_tensor = {key: value for key, value in (tensor | last_tensor).items() if value}
    args = {"x": tensor | {"type": "const fp32*"}, "a": tensor, "b": last_tensor}
    kernel = {"source": "k.ptx", "mapping": {"file": "k.json", "outputs": outputs}, "args": args}
    manifest = {"name": "k", "targets": "sm_70", "kernels": {"k": kernel}}
    files = {"k.json": json.dumps(dimensions), "k.yaml": json.dumps(manifest)}
    write(".", files | {"k.ptx": STATIC_PTX.replace("BODY", body)})


def compile_roles():
    run("compile-kernel", "k.yaml", "--out", "bundle")
    (function,) = json.loads(Path("bundle/index.json").read_text())["functions"]
    return [arg["role"] for arg in function["args"] if arg["name"] in ("a", "b", "out")]


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        (ATOMIC_ADD, {}, "zeroed"),
        ("next: .loc 1 2 3\n @!p red.global.L2::cache_hint.add.f32 [%b], %f, %rd0;", {}, "zeroed"),
        ("ld.u32 %r, [%b]; atom.cas.b32 %r, [%b], %r, %r;", {}, "zeroed"),
        ("{ .param .b64 arg; st.param.b64 [arg], %b; call.uni add_one, (arg); }", {}, "zeroed"),
        (ATOMIC_ADD + "ld.global.f32 %f, [%b];", {}, "zeroed"),
        (ATOMIC_ADD, {"outputs": [1], "role": "out"}, "zeroed"),
        ("atom.shared.add.f32 %f, [partial], %f; st.f32 [%b], %f; // " + ATOMIC_ADD, {}, "out"),
        ("ld.global.f32 %f, [%b];" + ATOMIC_ADD, {}, "in_out"),
        (ATOMIC_ADD, {"role": "inout"}, "in_out"),
        (ATOMIC_ADD, {"outputs": [1]}, "in_out"),
    ],
)
def test_only_an_output_that_a_static_kernel_accumulates_into_is_zeroed(body, options, expected):
    write_static_kernel(body, **options)
    assert compile_roles() == ["out", expected]


def test_a_static_kernel_is_analyzed_again_when_its_ptx_changes():
    write_static_kernel("")
    for body in ["", ATOMIC_ADD]:
        write(".", {"k.ptx": STATIC_PTX.replace("BODY", body)})
        run("kiln", "build", "k.yaml", "--out", "out")
        assert ('"zeroed"' in Path("out/bundle/index.json").read_text()) == bool(body)


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        (ATOMIC_ADD, {"shape": None}, "add a `shape`"),
        ("atom.global.min.s32 %r, [%b], %r;", {}, "pass the initial value"),
    ],
)
def test_an_output_that_cannot_be_cleared_is_an_error(body, options, expected):
    write_static_kernel(body, **options)
    assert expected in run("compile-kernel", "k.yaml", "--out", "bundle", status=1).stderr


@pytest.mark.parametrize(("role", "expected"), [("", "zeroed"), (", role: inout", "in_out")])
def test_a_dynamic_atomic_kernel_clears_no_in_place_input(role, expected):
    change_mapping("double2d.json", SupportInfo={"EnableAtomic": True})
    kernel = f"""\
    mapping: {{file: double2d.json, outputs: -1}}
    args: {{input: const fp32*, out: {{type: fp32*{role}}}}}
"""
    write(".", {"k.yaml": HEAD + kernel})
    assert compile_roles() == [expected]
