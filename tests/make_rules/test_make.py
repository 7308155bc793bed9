import os
import re
import shutil
from pathlib import Path

import pytest

from rules_support import (
    ASCEND_EXAMPLE,
    ASCEND_FLAGS,
    ASCEND_STAND_IN,
    built_by_kiln,
    check_python_op,
    copy_example,
    edit_header,
    edit_helper,
    portable_outputs,
    replace,
    tune,
)
from support import BIN, ROOT, contents, run, tool_path, write

CPU_ONLY = "demo_TARGETS=cpu"


@pytest.fixture(autouse=True)
def example(in_a_fresh_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_example("make", tmp_path / "my projéct"))


def make(*arguments, **options):
    return run("make", f"KERNELKILN={ROOT}", *arguments, **options)


def steps(*arguments):
    """The programs that a run of Make starts."""
    lines = make(*arguments).stdout.splitlines()
    return sorted(Path(line.split()[0].strip("'")).name for line in lines if line[:5] != "make:")


def test_the_example_runs_and_gives_the_bytes_of_kiln_build():
    make("-j4")
    assert run("build/main").stdout == "2 4 6\n"
    assert portable_outputs("build/demo/bundle", "build/demo/include") == built_by_kiln()
    make("test-demo", "demo_TEST_FLAGS=--backend cpu --junit report.xml")
    assert "scale" in Path("report.xml").read_text()


def test_an_edited_helper_or_header_rebuilds_and_nothing_else_does():
    make()
    assert steps() == []
    make("--question")

    before = contents("build/demo/bundle/images")
    edit_helper("kernels")
    make("--question", status=1)
    make()
    assert len(contents("build/demo/bundle/images").keys() - before.keys()) == 2

    edit_header("kernels")
    make()
    assert run("build/main").stdout == "3 4 5\n"
    assert steps() == []


def test_a_new_file_that_shadows_a_module_rebuilds():
    make()
    write("kernels", {"unrelated.py": ""})
    assert steps() == []
    write("kernels/indexing", {"__init__.py": "block_offsets = None"})
    os.utime("kernels/indexing", (0, 0))
    assert "block_offsets" in make(status=2).stderr


def test_an_edit_that_changes_no_image_relinks_nothing():
    make(CPU_ONLY)
    replace("kernels/arithmetic.h", "#pragma once", "#pragma once /* a comment */")
    assert steps(CPU_ONLY) == ["compile-kernel"]
    assert steps(CPU_ONLY) == []
    replace("kernels/kernels.yaml", "factor: 0.5", "factor: 0.25")
    assert steps(CPU_ONLY) == ["bin2obj", "compile-kernel", "gen-header"]


def test_a_changed_setting_or_a_deleted_file_rebuilds():
    make(CPU_ONLY)
    assert "compile-kernel" not in steps(CPU_ONLY, "CFLAGS=-g -DNOTE='a#b'")
    assert ".debug_info" in run("readelf", "-S", "build/main").stdout
    assert steps(CPU_ONLY, "CFLAGS=-g -DNOTE='a#b'") == []

    os.remove("build/demo/include/demo.h")
    assert "gen-header" in steps(CPU_ONLY)

    os.rename("kernels/arithmetic.h", "kernels/a sum.h")
    replace("kernels/scale.c", "arithmetic.h", "a sum.h")
    make(CPU_ONLY)
    replace("kernels/a sum.h", "(a) * (b)", "(a) + (b)")
    make(CPU_ONLY)
    assert run("build/main").stdout == "3 4 5\n"


def test_a_failed_step_fails_again():
    make(CPU_ONLY)
    replace("kernels/arithmetic.h", "#pragma once", "#error broken")
    for _ in range(2):
        assert "arithmetic.h" in make(CPU_ONLY, status=2).stderr


def test_a_dry_run_builds_nothing():
    assert "compile-kernel" in make("--dry-run", "-j2").stdout
    assert not Path("build").exists()


@pytest.mark.parametrize("jobs", [1, 2])
def test_libraries_share_makes_job_slots(jobs):
    shutil.copytree("kernels", "swept")
    replace("swept/kernels.yaml", "BLOCK: 256}", "BLOCK: [16, 32, 64, 128]}")
    write(
        ".",
        {
            "counting-cc": f"""
                #!/bin/sh
                case " $* " in *" -o "*) ;; *) exec {tool_path("cc")} "$@" ;; esac
                echo + >>'{Path.cwd()}/log'
                sleep 0.05
                {tool_path("cc")} "$@"; status=$?
                echo - >>'{Path.cwd()}/log'
                exit $status
                """,
            "toolchain.yaml": "cc: counting-cc",
            "Makefile": """
                include $(KERNELKILN)/rules/kiln.mk
                $(foreach n,a b c,$(eval $n_TARGETS = cpu))
                $(foreach n,a b c,$(call kiln_library,$n,swept/kernels.yaml,build/$n))
                all: $(a_HEADER) $(b_HEADER) $(c_HEADER)
                """,
        },
    )
    os.chmod("counting-cc", 0o755)
    make(f"-j{jobs}", "KILN_TOOLCHAIN=toolchain.yaml")
    running = [0]
    for mark in Path("log").read_text().split():
        running.append(running[-1] + (1 if mark == "+" else -1))
    assert len(running) > 24
    assert max(running) == jobs


def test_a_tuned_pruned_and_compressed_library_runs():
    expected = tune("kernels")
    make("demo_TUNING=kernels/tuning.json", "demo_PRUNE=1", "demo_COMPRESS=1")
    assert portable_outputs("build/demo/bundle", "build/demo/include") == expected
    assert run("build/main").stdout == "2 4 6\n"
    assert "libzstd" in run("readelf", "-d", "build/main").stdout
    make()
    assert len(contents("build/demo/bundle/images")) == 2


def test_operators_build():
    packages = ["python/demo_python/__init__.abi3.so", "torch/demo_torch/_native.so"]
    arguments = [CPU_ONLY, "demo_OPS=python torch", *(f"build/demo/ops/{p}" for p in packages)]
    make("-j2", *arguments)
    check_python_op("build/demo/ops/python")
    assert steps(*arguments) == []


def test_binaries_need_not_be_on_path():
    make(CPU_ONLY, f"KILN_BIN={BIN}", env={"PATH": "/usr/bin:/bin"})
    assert run("build/main").stdout == "2 4 6\n"


def test_an_ascend_library_follows_its_headers():
    shutil.copytree(ASCEND_EXAMPLE, "add")
    makefile = f"""
        include $(KERNELKILN)/rules/kiln.mk
        DEVICE = add/device/add_op_kernel.cpp
        add_FLAGS = --soc-version Ascend910B4 {" ".join(ASCEND_FLAGS)}
        $(call kiln_ascend_library,add,$(wildcard add/host/*.cpp),$(DEVICE),build)
        all: $(add_SHARED)
        """
    write(".", {"Makefile": makefile, "toolchain.yaml": f"ascend: {ASCEND_STAND_IN}"})
    toolchain = "KILN_TOOLCHAIN=toolchain.yaml"
    make(toolchain)
    assert re.search(r"\bT AutofuseLaunch", run("nm", "-D", "build/add.so").stdout)
    assert steps(toolchain) == []
    Path("add/device/autofuse_tiling_data.h").touch()
    assert steps(toolchain) == ["ascend-link"]


def test_pkg_config_links_a_library_from_kiln_build():
    run("kiln", "build", "kernels/kernels.yaml", "--target", "cpu", "--out", "out")
    shutil.move("out", "../moved")
    flags = run("pkg-config", "--cflags", "--libs", "--static", "../moved/lib/pkgconfig/demo.pc")
    run("cc", "main.c", *flags.stdout.split(), "-o", "main")
    assert run("./main", env={"LD_LIBRARY_PATH": "../moved/lib"}).stdout == "2 4 6\n"


@pytest.mark.gpu
def test_the_example_runs_on_a_gpu():
    nvcc = tool_path("cuda") / "bin/nvcc"
    make("-j4", f"NVCC={nvcc}", "build/gpu", "test-demo", "demo_TEST_FLAGS=--backend cuda")
    assert run("build/gpu").stdout == "4 16 36\n"
