"""Each rule's options, with installed compilers. One server for each version runs them all."""

import json
import shutil
from pathlib import Path

import pytest

from bazel_rules.helpers import PREBUILT, VERSIONS, workspace
from rules_support import (
    ASCEND_EXAMPLE,
    ASCEND_FLAGS,
    ASCEND_STAND_IN,
    built_by_kiln,
    check_python_op,
    kiln_build,
    portable_outputs,
    replace,
    tune,
)
from support import run, tool_path, write

CPU_ONLY = "--@kernelkiln//rules:targets=cpu"
LOADS = """
load("@kernelkiln//rules:defs.bzl", "ascend_library", "kiln_embed", "kiln_library")
load("@kernelkiln//rules:defs.bzl", "kiln_op", "kiln_test")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
"""


@pytest.fixture(scope="module", params=VERSIONS)
def bazel(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bazel")
    shutil.copytree(ASCEND_STAND_IN, folder / "cann")
    local = {key: str(tool_path(key)) for key in ["python", "cuda", "clang", "rocm"]} | {
        "ascend": "../cann"
    }
    compilers = f"kiln.compilers(local = {json.dumps(local)})"
    platforms = 'bazel_dep(name = "platforms", version = "0.0.10")'
    with workspace(request.param, folder, PREBUILT, compilers, platforms) as bazel:
        yield bazel


def package(bazel, name, build, files=()):
    """Adds a package that has its own copy of the example's sources."""
    folder = bazel.path / name
    shutil.copytree(bazel.path / "kernels", folder / "kernels")
    shutil.copy(bazel.path / "main.c", folder)
    write(folder, {"BUILD.bazel": build, **dict(files)})
    (folder / "BUILD.bazel").write_text(LOADS + (folder / "BUILD.bazel").read_text())
    return folder


def outputs(bazel, label, *flags):
    bazel("build", label, "--output_groups=bundle,sources", *flags)
    folder = bazel.output(label.lstrip("/:").replace(":", "/") + ".kiln")
    return portable_outputs(folder / "bundle", folder / "include")


def extensions(outputs):
    return sorted(name.split(".")[-1] for name in outputs if name.startswith("images/"))


def test_installed_compilers_give_the_bytes_of_kiln_build(bazel):
    assert outputs(bazel, "//:demo") == built_by_kiln()


def test_tracing_works_in_the_sandbox(bazel):
    """Only a build with a cache warns that it cannot trace."""
    build = """
        kiln_library(
            name = "demo", srcs = glob(["kernels/*"]), manifest = "kernels/kernels.yaml",
            flags = ["--cache", "cache"],
        )
        """
    package(bazel, "traced", build)
    log = bazel("build", "//traced:demo", CPU_ONLY).stderr
    assert "linux-sandbox" in log and "cannot trace" not in log


def test_a_hip_kernel_builds(bazel):
    build = (
        'kiln_library(name = "demo", srcs = glob(["kernels/*"]), manifest = "kernels/kernels.yaml")'
    )
    manifest = """
        name: demo
        targets: [gfx90a]
        kernels:
          mark: {source: mark.hip, args: {out: i32*}, block: [1], grid: [1]}
        """
    source = "#include <hip/hip_runtime.h>\n__global__ void mark(int* out) { *out = 1; }\n"
    files = {"kernels/kernels.yaml": manifest, "kernels/mark.hip": source}
    folder = package(bazel, "hip", build, files)
    assert outputs(bazel, "//hip:demo") == kiln_build(folder / "kernels")


def test_a_gpu_test_is_tagged_and_fails_with_no_device(bazel):
    hidden = "--test_env=CUDA_VISIBLE_DEVICES=-1"
    failed = bazel("test", ":cuda_test", hidden, "--test_output=errors", status=3)
    assert "cuda" in failed.stdout.split("Test output for")[1].split("\n", 1)[1].lower()
    summary = bazel("test", ":all", "--test_tag_filters=-gpu").stdout
    assert "cpu_test" in summary and "cuda_test" not in summary


def test_a_wrong_result_fails_the_test(bazel):
    build = """
        kiln_library(
            name = "demo", targets = ["cpu"],
            srcs = glob(["kernels/*"]), manifest = "kernels/kernels.yaml",
        )
        kiln_test(name = "test", library = ":demo", backend = "cpu")
        """
    folder = package(bazel, "wrong", build)
    replace(folder / "kernels/reference.py", "x * factor", "x - factor")
    bazel("test", "//wrong:test", status=3)
    assert "<failure" in (bazel.path / "bazel-testlogs/wrong/test/test.xml").read_text()


def test_targets_come_from_the_attribute_then_the_flag(bazel):
    build = """
        kiln_library(
            name = "ampere", library_name = "demo", targets = ["sm_80"], shards = 3,
            srcs = glob(["kernels/*"]), manifest = "kernels/kernels.yaml",
        )
        """
    package(bazel, "targets", build)
    assert extensions(outputs(bazel, "//:demo", CPU_ONLY)) == ["so"]
    assert extensions(outputs(bazel, "//targets:ampere", CPU_ONLY)) == ["cubin", "cubin"]


def test_a_tuned_pruned_and_compressed_library_runs_and_makes_an_operator(bazel):
    build = """
        kiln_library(
            name = "demo", srcs = glob(["kernels/*"]), manifest = "kernels/kernels.yaml",
            tuning = "kernels/tuning.json", prune = True, compress = True,
        )
        cc_binary(name = "main", srcs = ["main.c"], deps = [":demo"])
        kiln_test(name = "test", library = ":demo", backend = "cpu")
        kiln_op(name = "op", library = ":demo", framework = "python")
        """
    expected = tune(package(bazel, "tuned", build) / "kernels")
    assert outputs(bazel, "//tuned:demo") == expected
    bazel("test", "//tuned:all", "--compilation_mode=opt")
    assert run(str(bazel.output("tuned/main"))).stdout == "2 4 6\n"
    assert "libzstd" in run("readelf", "-d", bazel.output("tuned/main")).stdout
    check_python_op(bazel.output("tuned/op"))


def test_source_and_generated_files_embed_under_their_workspace_paths(bazel):
    build = """
        genrule(name = "make", outs = ["made.txt"], cmd = "printf made >$@")
        kiln_embed(name = "files", srcs = ["data/kept.txt", "made.txt"])
        cc_binary(name = "show", srcs = ["show.c"], deps = [":files"])
        """
    show = r"""
        #include <stdio.h>
        #define SHOW(name) extern const char name##_start[], name##_end[]; \
          printf("%.*s,", (int)(name##_end - name##_start), name##_start)
        int main(void) { SHOW(_binary_embed_data_kept_txt); SHOW(_binary_embed_made_txt); }
        """
    package(bazel, "embed", build, {"data/kept.txt": "kept", "show.c": show})
    assert bazel("run", "//embed:show").stdout == "kept,made,"


def test_a_cross_toolchain_builds_both_the_launchers_and_the_cpu_kernels(bazel):
    build = (Path(__file__).parent / "cross_toolchain.BUILD.bazel").read_text()
    write(bazel.path, {"cross/BUILD.bazel": build.replace("CLANG", str(tool_path("clang")))})
    cross = ["--platforms=//cross:arm", "--extra_toolchains=//cross:toolchain"]
    bazel("build", ":main", CPU_ONLY, *cross)
    emulated = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", bazel.output("main"))
    assert emulated.stdout == "2 4 6\n"


def test_an_ascend_library_builds_and_follows_its_compiler(bazel):
    build = f"""
        ascend_library(
            name = "add", soc_version = "Ascend910B4", flags = {ASCEND_FLAGS},
            host = glob(["add/host/*.cpp"]), device = "add/device/add_op_kernel.cpp",
            hdrs = glob(["add/*/*.h"]),
        )
        """
    shutil.copytree(ASCEND_EXAMPLE, package(bazel, "ascend", build) / "add")
    bazel("build", "//ascend:add")
    assert "T AutofuseLaunch" in run("nm", "-D", bazel.output("ascend/add.so")).stdout
    with open(bazel.path / "../cann/tools/bisheng_compiler/bin/bisheng", "a") as compiler:
        compiler.write("# upgraded\n")
    assert [spawn["mnemonic"] for spawn in bazel.spawns("build", "//ascend:add")] == ["AscendLink"]
