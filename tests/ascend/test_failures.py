from pathlib import Path

import pytest

from ascend.helpers import CHIP, HOST, SOURCES, device, link, project, wrapped_toolkit
from support import contents, write


def fails(*arguments, status=1, **options):
    """The error of a build that must leave the earlier library, and nothing else, in its folder."""
    write(".", {"out/k.so": "earlier"})
    error = link(*arguments, out="out/k.so", status=status, **options).stderr
    assert contents("out") == {"k.so": b"earlier"}
    return error


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([*SOURCES, "--soc-version", "Ascend310P"], 2, "Ascend910B, Ascend910_93, Ascend950"),
        ([*SOURCES, "--soc-version", "ascend910b"], 2, "unknown SoC `ascend910b`"),
        ([*SOURCES, "--tiling-repr", "T{}"], 2, "--tiling-repr needs --stage device"),
        ([*SOURCES, "--stage=device", "--tiling-repr=T{"], 1, "not one initializer"),
        ([*SOURCES, "--config-file", "missing"], 1, "cannot read missing"),
        ([*SOURCES, "--include", "missing"], 1, "missing is not a folder"),
        ([*SOURCES, "--force-unknown", "maybe"], 2, "invalid value 'maybe'"),
        (SOURCES[:2], 2, "no device source"),
        (SOURCES[2:], 2, "no host source"),
        (["--work-dir", "."], 1, "cannot read ./host/autofuse_tiling_func.cpp"),
        ([*SOURCES, "--stage=host", "--library", "absent"], 1, "cannot find -labsent"),
        (SOURCES, 1, "give --aiv-num"),
    ],
)
def test_bad_arguments_are_named(arguments, status, message):
    project()
    assert message in fails(*arguments, status=status)


def test_a_compile_error_keeps_its_line_after_the_rewrite():
    project(kernel=device() + "int broken = undeclared;\n")
    line = len(Path("device/k_op_kernel.cpp").read_text().splitlines())
    error = fails(*SOURCES, "--stage=device", "--tiling-repr", "AutofuseTilingData{\n1\n}")
    assert "cannot compile device/k_op_kernel.cpp" in error
    assert f"device/k_op_kernel.cpp:{line}:14: error" in error


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            "echo last words >&2; kill -SEGV $$",
            "bisheng crashed (signal: 11 (SIGSEGV))\nlast words",
        ),
        ("exit 0", "reported success and wrote nothing"),
    ],
)
def test_a_broken_compiler_is_reported(script, message):
    project()
    assert message in fails(*SOURCES, *CHIP, toolchain=wrapped_toolkit(script))


def test_a_folder_that_is_not_cann_is_refused():
    project()
    write(".", {"toolchain.yaml": "ascend: host\n"})
    assert "has no tools/bisheng_compiler/bin/bisheng" in fails(
        *SOURCES, toolchain="toolchain.yaml"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return IS_STATIC", "abort()", "crashed (signal: 6 (SIGABRT))\nnoise"),
        ("return IS_STATIC", "for (;;) pause()", "no answer in 2 s"),
        ("return header", "return nullptr", "GenConstTilingData returned nothing"),
        ("AutofuseIsStaticShape", "Other", "undefined symbol: AutofuseIsStaticShape"),
        ("return IS_STATIC", "extern bool absent; return absent", "cannot load the library"),
    ],
)
def test_a_failing_probe_is_an_error_with_a_way_out(old, new, message):
    project(host=HOST.replace(old, new))
    error = fails(*SOURCES, *CHIP, *(["--probe-timeout", 2] if "pause" in new else []))
    assert message in error
    assert "--force-unknown" in error


def test_a_static_shape_with_no_kernel_to_rewrite_is_an_error():
    hidden = "#define KERNEL __global__ void k(GM_ADDR out, AutofuseTilingData t)\nKERNEL {}"
    project(kernel=device(hidden))
    assert "no `__global__` function defined here takes" in fails(*SOURCES, *CHIP)


def test_reading_the_original_tiling_header_past_the_constant_one_is_an_error():
    source = device().replace('"autofuse_tiling_data.h"', '"../host/autofuse_tiling_data.h"')
    project(kernel=source.replace("t.block_dim", "0").replace(" t)", " t = {})"))
    write(".", {"host/autofuse_tiling_data.h": "struct AutofuseTilingData { int block_dim = 1; };"})
    write(".", {"device/autofuse_tiling_data.h": Path("host/autofuse_tiling_data.h").read_text()})
    assert "not the tiling header of this build" in fails(*SOURCES, *CHIP)


def test_a_source_is_not_replaced_by_the_library():
    project()
    error = link(*SOURCES, "--stage=device", out="device/k_op_kernel.cpp", status=2).stderr
    assert "also an input" in error
    assert Path("device/k_op_kernel.cpp").read_text() == device()


def test_a_source_is_not_replaced_by_the_depfile():
    project()
    error = link(*SOURCES, "--stage=device", "--depfile=device/k_op_kernel.cpp", status=2).stderr
    assert "give --depfile another name" in error
    assert Path("device/k_op_kernel.cpp").read_text() == device()
