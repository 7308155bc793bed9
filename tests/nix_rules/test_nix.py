import json
import re
import shutil
from pathlib import Path

import pytest

from nix_rules.helpers import Nix
from rules_support import (
    ASCEND_EXAMPLE,
    ASCEND_FLAGS,
    ASCEND_STAND_IN,
    EXAMPLE,
    built_by_kiln,
    check_python_op,
    edit_header,
    edit_helper,
    kiln_build,
    portable_outputs,
    switch_to_nvcc,
    tune,
)
from support import BIN, run

DEMO = """
    buildKernelLibrary {
      name = "demo"; src = ./kernels; shards = 2; compilers = all: { inherit (all) python cuda; };
    }
"""


@pytest.fixture(scope="module")
def nix(tmp_path_factory):
    nix = Nix(tmp_path_factory.mktemp("nix"), prebuilt=BIN)
    yield nix
    nix.remove_store()


@pytest.fixture(autouse=True)
def kernels(in_a_fresh_folder):
    shutil.copytree(EXAMPLE / "kernels", "kernels")


def outputs(nix, expression):
    out = nix.real(nix.build_expression(expression).stdout)
    return portable_outputs(out / "bundle", out / "include")


def test_the_template_links_a_program_and_passes_its_checks(nix):
    Path("project").mkdir()
    nix("flake", "init", "--offline", "--template", f"path:{nix.kernelkiln}", cwd="project")
    program = nix.build("path:project") / "bin/main"
    assert nix.execute(program).stdout == "0 1 2\n"
    report = nix.build("path:project#checks.x86_64-linux.cpu") / "junit.xml"
    assert "iota" in report.read_text()

    refused = nix.on_flake("build", "path:project#gpu-test", "--no-link", status=1)
    assert re.search(r"features \{cuda\} is required", refused.stderr), refused.stderr


def test_the_flake_passes_its_checks_and_has_a_shell(nix):
    flake = f"path:{nix.kernelkiln}"
    nix.on_flake("flake", "check", flake, uses_kernelkiln=False)
    shell = nix.build(f"{flake}#devShells.x86_64-linux.default", uses_kernelkiln=False).read_text()
    toolchain = nix.real(re.search('KILN_TOOLCHAIN="(.*)"', shell)[1])
    assert json.loads(toolchain.read_text()).keys() == {"cc", "cuda", "python"}
    assert "-kernelkiln/bin:" in shell


def test_shards_give_the_bytes_of_kiln_build_and_rebuild_the_same(nix):
    assert outputs(nix, DEMO) == built_by_kiln()
    everything = f"let demo = {DEMO}; in demo.shards ++ [ demo ]"
    assert "building" not in nix.build_expression(everything).stderr
    assert nix.build_expression(everything, "--check").stderr.count("checking outputs") == 3


def test_tracing_works_in_the_sandbox(nix):
    """Only a build with a cache warns that it cannot trace."""
    log = nix.build_expression(DEMO.replace("shards = 2", 'flags = [ "--cache" "cache" ]')).stderr
    assert "demo-shard-0" in log and "cannot trace" not in log


def test_an_edited_helper_or_header_rebuilds(nix):
    edit_helper("kernels")
    edited = outputs(nix, DEMO)
    assert len(edited.keys() - built_by_kiln().keys()) == 2
    edit_header("kernels")
    assert len(outputs(nix, DEMO).keys() - edited.keys()) == 3


@pytest.mark.parametrize("name", ["indexing.py", "arithmetic.h"])
def test_a_helper_outside_src_is_an_error_that_names_it(nix, name):
    src = f'builtins.filterSource (path: _: baseNameOf path != "{name}") ./kernels'
    assert name in nix.build_expression(DEMO.replace("./kernels", src), status=100).stderr


def test_nvcc_runs_on_another_builder_and_gives_the_bytes_of_kiln_build(nix):
    switch_to_nvcc("kernels")
    builder = ["--max-jobs", "0", "--builders", f"{nix.folder}/root/builder x86_64-linux - 2"]
    built = nix.build_expression(DEMO, *builder)
    assert len(re.findall(r"building '\S+-demo-shard-\d.drv' on ", built.stderr)) == 2
    assert outputs(nix, DEMO) == kiln_build("kernels")
    nix.build_expression(f"({DEMO}).shards", "--check")


def test_a_gpu_test_fails_with_no_device(nix):
    failed = nix.build_expression(f"({DEMO}).tests.cuda", "--system-features", "cuda", status=100)
    assert "demo-test-cuda.drv' failed with exit code 1" in failed.stderr


def test_a_tuned_pruned_and_compressed_library_runs_and_makes_an_operator(nix):
    expected = tune("kernels")
    demo = """
        buildKernelLibrary {
          name = "demo"; src = ./kernels;
          tuning = ./kernels/tuning.json; prune = true; compress = true;
        }
    """
    assert outputs(nix, demo) == expected
    nix.build_expression(f"({demo}).tests.cpu")
    check_python_op(nix.real(nix.build_expression(f"({demo}).ops.python").stdout))


def test_an_ascend_library_builds_and_rebuilds_the_same(nix):
    flags = " ".join(map(json.dumps, ASCEND_FLAGS))
    add = f"""
        buildAscendLibrary {{
          name = "add"; src = {ASCEND_EXAMPLE}; ascend = {ASCEND_STAND_IN};
          socVersion = "Ascend910B4"; flags = [ {flags} ];
          host = [ "host/add_tiling_func.cpp" ]; device = "device/add_op_kernel.cpp";
        }}
    """
    out = nix.real(nix.build_expression(add).stdout)
    assert "T AutofuseLaunch" in run("nm", "-D", out / "lib/add.so").stdout
    nix.build_expression(add, "--check")
