import ctypes
from pathlib import Path

import pytest

from ascend.helpers import (
    AT_LAUNCH,
    CHIP,
    HEADER,
    HOST,
    SOURCES,
    device,
    link,
    load,
    project,
    take_compiles,
    tiling_seen,
    wrapped_toolkit,
)
from support import ROOT, contents, run, write

CONSTANT = 2040
REPR = "AutofuseTilingData{\r\n  .block_dim = 8, // tuned; by hand\r\n}"


def test_the_example_adds_with_the_tiling_that_its_host_code_chose():
    link("--work-dir", ROOT / "examples/ascend", "--graph-name", "add", *CHIP)
    x, z = (ctypes.c_float * 1024)(*range(1024)), (ctypes.c_float * 1024)()
    useless_tiling = (ctypes.c_uint32 * 5)()
    load().AutofuseLaunch(32, None, x, x, z, None, useless_tiling)
    assert list(z) == [2 * value for value in x]


@pytest.mark.parametrize(
    ("arguments", "seen"),
    [
        (CHIP, CONSTANT),
        ([*CHIP, "--config-file", "tuned é.txt"], CONSTANT + 30_000),
        ([*CHIP, "--force_unknown", "No", "--config_file", "", "--output_path", ""], CONSTANT),
        (["--force-unknown"], AT_LAUNCH),
        (["--force_unknown=YES"], AT_LAUNCH),
        (["--compile-options", "-O1  -DIS_STATIC=false"], AT_LAUNCH),
        (["--stage", "device"], AT_LAUNCH),
        (["--stage", "device", "--tiling_repr", REPR], 8),
        (["--stage", "device", "--tiling-repr-file", "repr.txt"], 8),
    ],
)
def test_the_kernel_sees_the_right_tiling(arguments, seen):
    project()
    write(".", {"tuned é.txt": "1\n30000\n", "repr.txt": f"\ufeff{REPR};\r\n".encode()})
    done = link(*SOURCES, *arguments)
    assert tiling_seen() == seen
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize(
    ("stage", "present", "absent"),
    [
        ("host", "GenConstTilingData", "AutofuseLaunch"),
        ("device", "AutofuseLaunch", "GenConstTilingData"),
    ],
)
def test_a_stage_links_its_own_side_alone(stage, present, absent):
    project()
    link("--work-dir", ".", "--graph-name", "k", "--stage", stage)
    assert hasattr(load(), present)
    assert not hasattr(load(), absent)


MATMUL = """
template <typename TILING_DATA_T, int8_t SCALE>
__global__ __aicore__ void k(GM_ADDR out
#ifndef INDUCTOR_CONST_TILING_DATA
    , TILING_DATA_T t
#endif
) {
#ifdef INDUCTOR_CONST_TILING_DATA
  const AutofuseTilingData t;
#endif
  *(int*)out = SCALE * SEEN;
}
"""
WRAPPED = """
/* __global__ void k(AutofuseTilingData t) { */
__global__ __aicore__ void k(GM_ADDR out, AutofuseTilingData t);
  __global__ __aicore__ void
  k(GM_ADDR out,  // the result (an int) {
    const AutofuseTilingData /* by value */ t)
  { int param = SEEN; *(int*)out = param; }
"""
GRAPH_ENGINE = """
extern "C" __global__ __aicore__ void k(GM_ADDR out, GM_ADDR gm_tiling_data) {
  const AutofuseTilingData t{};
  *(int*)out = SEEN;
}
"""
GRAPH_ENGINE_LAUNCH = "k<<<1, nullptr, nullptr>>>(out, nullptr)"


@pytest.mark.parametrize(
    "kernel",
    [
        device(WRAPPED),
        b"\xef\xbb\xbf// \xb7\xd6\xbf\xe9\r\n" + device(WRAPPED).replace("\n", "\r\n").encode(),
        device(MATMUL, "k<AutofuseTilingData, 1><<<1, nullptr, nullptr>>>(out, *tiling_data)"),
        device(GRAPH_ENGINE, GRAPH_ENGINE_LAUNCH),
    ],
    ids=["wrapped", "bom-crlf-gbk", "template", "graph-engine"],
)
def test_every_shape_of_signature_gets_the_constant(kernel):
    project(kernel=kernel)
    link(*SOURCES, *CHIP)
    assert tiling_seen() == CONSTANT


def test_a_kernel_may_compile_its_tiling_parameter_out():
    kernel = device(MATMUL, "k<AutofuseTilingData, 1><<<1, nullptr, nullptr>>>(out)")
    project(kernel=kernel.replace("AutofuseTilingData t;", "AutofuseTilingData t{};"))
    link(*SOURCES, *CHIP, "--device-options=-DINDUCTOR_CONST_TILING_DATA")
    assert tiling_seen() == CONSTANT


def test_a_tiling_that_the_kernel_would_ignore_is_refused():
    project(kernel=device(GRAPH_ENGINE, GRAPH_ENGINE_LAUNCH))
    error = link(*SOURCES, "--stage", "device", "--tiling-repr", REPR, status=1).stderr
    assert "device/k_op_kernel.cpp: cannot make the tiling constant" in error


def test_headers_near_the_source_see_the_constant_tiling_too():
    includes = '#include "beside.h"\n#include "below/b.h"\n#include "../common/c.h"\n'
    project(kernel=includes + device())
    for header in ["device/beside.h", "device/below/b.h", "common/c.h"]:
        write(".", {header: f'// {header}\n#include "autofuse_tiling_data.h"\n'})
    link(*SOURCES, *CHIP)
    assert tiling_seen() == CONSTANT


def test_one_tiling_header_may_serve_both_sides():
    write(".", {"h.cpp": HOST, "d.cpp": device(), "gen/t.h": HEADER})
    link("--host", "h.cpp", "--device", "d.cpp", "--tiling-header", "gen/t.h", *CHIP)
    assert tiling_seen() == CONSTANT


def test_upstream_spellings_and_layout_and_the_users_files_stay_as_they_are():
    write(
        "work é",
        {
            "host/fused_add_2_tiling_func.cpp": HOST,
            "host/fused_add_2_tiling_func.cpp.o": "an object of the user's",
            "host/autofuse_tiling_data.h": HEADER,
            "device/fused_add_2_op_kernel.cpp": device(),
            "device/autofuse_tiling_data.h": HEADER,
            "notes.txt": "the script deletes this",
        },
    )
    before = contents("work é")
    run(
        "ascend-link",
        *["--output_file=new/k.so", "--output_path=work é", "--graph_name=FusedAdd/2"],
        *["--soc_version=Ascend910B4", "--compile_options=-DX", "--aiv_num=40", "--ub_size=2000"],
        *["--toolchain", wrapped_toolkit(), "--keep", "kept"],
    )
    assert tiling_seen("new/k.so") == CONSTANT
    assert contents("work é") == before

    kept = contents("kept")
    assert kept["device/autofuse_tiling_data_bak.h"].decode() == HEADER
    assert b"= 2040" in kept["device/autofuse_tiling_data.h"]
    assert b"const AutofuseTilingData t;" in kept["device/fused_add_2_op_kernel.cpp"]
    assert kept["host/fused_add_2_tiling_func.cpp.o"].startswith(b"\x7fELF")


def test_keep_replaces_only_what_it_wrote():
    project()
    link(*SOURCES, *CHIP, "--keep", "kept")
    link(*SOURCES, "--stage", "device", "--keep", "kept")
    assert not Path("kept/host").exists()
    write("kept", {"device/k_op_kernel.cpp": "edited"})
    assert "no record" in link(*SOURCES, "--stage", "device", "--keep", "kept", status=1).stderr
    assert "give --keep another" in link(*SOURCES, "--stage=device", "--keep=.", status=2).stderr


def part(key, text):
    return f"// AUTOFUSE_SPLIT_FILE_BEGIN: {key}\r\n{text}\n// AUTOFUSE_SPLIT_FILE_END: {key}\r\n"


def test_split_markers_cut_host_code_into_headers_and_sources():
    uses = '#include "autofuse_tiling_func_common.h"\n#include "autofuse_tiling_func_log.h"\n'
    parts = [
        part("TilingHead", "int other();"),
        part("TilingLogHeader", "#define BASE 40"),
        part("Solver", uses + "static int own = 2; int other() { return own; }"),
        part("Entry", uses + 'static int own = BASE; extern "C" int f() { return own + other(); }'),
    ]
    toolchain = wrapped_toolkit()

    def build(text):
        project(host=text)
        link(*SOURCES, "--stage=host", "--graph-name=k", "--cache=cache", toolchain=toolchain)
        return load().f(), [line.split()[-1] for line in take_compiles()]

    entry, solver = "host/k_tiling_func_Entry.cpp", "host/k_tiling_func_Solver.cpp"
    assert build("\n".join(parts)) == (42, [entry, solver])
    assert build("\n".join(parts).replace("own = 2", "own = 3")) == (43, [solver])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (part("A", "") * 2, "cpp:4: this key is repeated"),
        (part("../A", ""), "cpp:1: this key is repeated, or is not one word"),
        (part("A", part("B", "")), "cpp:2: this split marker is out of place"),
        ("// AUTOFUSE_SPLIT_FILE_BEGIN: A\n", "cpp:1: this part never ends"),
        (part("A", "") + "int lost;\n", "cpp:4: this line is in no part"),
    ],
)
def test_bad_split_markers_are_located(text, message):
    project(host=text)
    assert message in link(*SOURCES, "--stage", "host", status=1).stderr


@pytest.mark.parametrize(
    ("soc", "arch"), [("Ascend910B2C", 2201), ("Ascend910_9391", 2201), ("Ascend950PR_9599", 3510)]
)
def test_each_soc_gets_its_architecture(soc, arch):
    project(kernel=device(seen="__NPU_ARCH__"))
    link(*SOURCES, "--stage", "device", "--soc-version", soc)
    assert tiling_seen() == arch


def test_includes_libraries_and_language_are_configurable():
    host = """
        #include "stand_in.h"
        #include "mine.h"
        #include "flagged.h"
        extern "C" int vendor(), own();
        extern "C" bool AutofuseIsStaticShape() { return vendor() + own() != RELEASE + MINE + F; }
    """
    project(host=host, kernel="#ifdef HOST_ONLY\n#error\n#endif\n" + device())
    toolchain = wrapped_toolkit(place="compiler/ccec_compiler/bin")
    headers = {"cann/include/stand_in.h": "RELEASE 9", "my inc/mine.h": "MINE 2"}
    for name, macro in {**headers, "f/flagged.h": "F 1"}.items():
        write(".", {name: f"#define {macro}\n"})
    for folder, name, value in [("cann/lib64", "vendor", 9), ("my:libs", "own", 3)]:
        Path(folder).mkdir()
        source = f"int {name}(void) {{ return {value}; }}"
        run("cc", "-shared", "-xc", "-", "-o", f"{folder}/lib{name}.so", input=source)
    link(
        *[*SOURCES, "--include", "my inc", "--library-dir", "my:libs", "--host-language", "c++"],
        *["--library", "vendor", "-lown", "--depfile", "k.d", "--sums", "k.sums"],
        "--compile-options=-If -DHOST_ONLY -D_GLIBCXX_USE_CXX11_ABI=1",
        toolchain=toolchain,
    )
    host_line = take_compiles()[1]
    assert "-std=c++17 -x c++" in host_line
    assert "_ABI=0" not in host_line
    assert "[libvendor.so]" in run("readelf", "-d", "k.so").stdout
    listed = Path("k.d").read_text()
    assert listed.startswith("k.sums:")
    for name in ["my\\ inc/mine.h", "f/flagged.h", "my\\:libs/libown.so", "device/k_op_kernel.cpp"]:
        assert f"\n{name}:\n" in listed
