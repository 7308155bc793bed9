"""PTX, cubins and hsacos are taken as they are, once they agree with the manifest."""

import pytest

from cfamily.helpers import DATA, compile_here, image, project, refusal, sizes
from support import ROOT, run, tool_path, write

ARGS = {"x": "fp32*", "n": "i32", "c": "i8", "pair": "bytes", "f": "fp32"}
SAMPLES = {
    "abi7.cubin": "sm_90a",
    "abi8.cubin": "sm_90a",
    "sample.ptx": "sm_90a",
    "sample.hsaco": "gfx90a",
}


def prebuilt(name, change=lambda content: content, **keys):
    content = change((DATA / "binary" / name).read_bytes())
    usual = {"source": name, "targets": [SAMPLES[name]], "entry": "mixed", "args": ARGS}
    project("nvcc", content, **usual | keys)
    return content


@pytest.mark.parametrize("name", SAMPLES)
def test_it_needs_no_compiler(name):
    content = prebuilt(name)
    write(".", {"none.yaml": ""})
    [variant] = compile_here("--toolchain", "none.yaml")
    assert image(variant).read_bytes() == content
    assert sizes(variant) == [8, 4, 1, 16, 4]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_wrong_target_is_refused(name):
    for target in ["gfx942"] if name.endswith("hsaco") else ["sm_80", "sm_90", "sm_100a"]:
        prebuilt(name, targets=[target])
        assert f"this code is for {SAMPLES[name]}, and cannot serve {target}" in refusal()


@pytest.mark.parametrize("name", SAMPLES)
def test_faults_are_named(name):
    prebuilt(name, args={**ARGS, "n": "i64"})
    assert "argument `n` is i64" in refusal()
    prebuilt(name, entry="mixd")
    assert "did you mean `mixed`?" in refusal()
    prebuilt(name, lambda content: content[:1000])
    assert f"{name}: not a valid" in refusal()


def test_ptx_may_have_a_byte_order_mark_and_a_closing_nul():
    prebuilt("sample.ptx", lambda content: b"\xef\xbb\xbf" + content + b"\0")
    assert image(compile_here()[0]).read_bytes() == (DATA / "binary/sample.ptx").read_bytes()


def test_a_mangled_kernel_goes_by_its_plain_name():
    write(".", {"k.cu": "__global__ void k(float* x) {}"})
    run(tool_path("cuda") / "bin/nvcc", "-cubin", "-arch=sm_80", "k.cu", "-o", "made.cubin")
    with open("made.cubin", "rb") as cubin:
        project("nvcc", cubin.read(), source="k.cubin", targets=["sm_86"])
    assert compile_here()[0]["entry"] == "_Z1kPf"


def test_memrefs_are_spelled_out():
    matrix = {"type": "fp32*", "shape": ["rows", "cols"]}
    keys = {
        "source": "double2d.ptx",
        "entry": "add_kernel",
        "abi": "memref",
        "host_args": {"rows": "i32", "cols": "i32"},
    }
    ptx = (ROOT / "examples/akg/double2d.ptx").read_bytes()
    project("nvcc", ptx, args={"a": matrix, "b": matrix, "tile": "i64"}, **keys)
    sources = [param["source"] for param in compile_here()[0]["params"]]
    spelled = [source.get("arg") or str(source["computed"]["value"]) for source in sources]
    layout = ["0", "rows", "cols", "cols", "1"]
    assert spelled == ["a", "a", *layout, "b", "b", *layout, "tile"]
    project("nvcc", ptx, args={"a": matrix, "b": "fp32*", "tile": "i64"}, **keys)
    assert "`b` is passed as a memref, so it needs a `shape`" in refusal()
