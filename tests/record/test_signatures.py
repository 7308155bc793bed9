"""What Triton's real JIT compiles, over a stand-in driver, becomes a manifest that builds."""

import pytest

from record.helpers import record_program
from support import run


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signatures")
    return folder, *record_program("signatures.py", folder, jit=True)


@pytest.fixture
def kernels(recording):
    return recording[2]


def test_it_builds_for_the_device_that_the_program_used(recording):
    manifest = recording[0] / "kernels.yaml"
    assert "targets: [sm_90a]" in manifest.read_text()
    run("kiln", "test", manifest, "--out", "out", status=77)


def test_heuristics_become_values(kernels):
    args = kernels["optional"]["args"]
    assert args["bias"]["specialize"] == [None, "any"]
    assert args["HAS_BIAS"]["value"] == "bias != null"
    assert args["ODD"] == {"type": "bool", "value": "n % 2 == 1", "specialize": [False, True]}
    assert kernels["optional"]["constants"] == {"unused": None}


def test_types_that_vary_together_share_a_variable(kernels):
    typed = kernels["typed"]
    assert typed["types"] == {"T": ["fp16", "fp32"]}
    assert typed["args"] == {"x": "const T*", "out": "T*", "stats": "const fp32*", "big": "i64"}
    assert typed["constants"] == {"OUT": "T"}
    assert [test["T"] for test in typed["tests"]] == ["fp16", "fp32"]


def test_each_value_of_a_text_constant_gets_a_function(kernels):
    assert kernels["activation"]["constants"]["KIND"] == "relu"
    assert kernels["activation_None"]["constants"]["KIND"] == "None"


def test_only_combinations_that_ran_are_built(kernels):
    assert "DIM == 32 and CAUSAL" in kernels["combinations"]["when"]
    assert "DIM == 32 and not CAUSAL" not in kernels["combinations"]["when"]


def test_annotations_and_alignment_follow_the_jit(kernels):
    assert kernels["annotated"]["args"]["offset"] == "i64"
    assert kernels["annotated"]["args"]["gain"] == "fp32"
    assert kernels["annotated"]["aligned"] == [["x", "n"], ["x"]]


def test_only_pointers_that_the_code_never_writes_through_are_const(kernels):
    args = kernels["flows"]["args"]
    assert [name for name in args if "const" in args[name]] == ["read", "index"]


def test_a_kernel_in_a_package_names_its_import_root(kernels):
    assert kernels["imported"]["source"] == "library/kernels.py"
    assert kernels["imported"]["includes"] == ["."]


def test_a_kernel_goes_by_the_name_that_its_module_has_for_it(kernels):
    assert "entry" not in kernels["wrapped_later"]


def blocks(kernel):
    return [config["constants"]["BLOCK"] for config in kernel["configs"]]


def test_a_config_that_does_not_compile_is_left_out(kernels):
    assert blocks(kernels["failing_config"]) == [32, 128]
    assert kernels["failing_config"]["tune_by"] == ["n"]


def test_pruned_configs_serve_only_the_keys_that_they_were_allowed_for(kernels):
    assert blocks(kernels["pruned"]) == [32, 64]
    assert kernels["pruned"]["configs"][1]["when"] == "n == 64 or n == 100"


def test_an_opaque_grid_ties_the_caller_to_the_chosen_config(kernels):
    kernel = kernels["opaque_grid"]
    assert kernel["args"]["BLOCK"] == {"type": "i32", "specialize": [32]}
    assert kernel["grid"] == ["grid_x"]
    assert "configs" not in kernel


def test_a_configs_pre_hook_is_left_to_the_caller_with_a_warning(recording, kernels):
    assert kernels["hooked"]["args"]["BLOCK"]["specialize"] == [32]
    assert "`hooked`: the library does not run its config's pre_hook" in recording[1].stderr
    assert "such as clearing outputs.\n  hooked:" in (recording[0] / "kernels.yaml").read_text()


def test_a_kernel_that_no_manifest_can_describe_is_named_and_left_out(recording):
    _, done, kernels = recording
    assert "`takes_a_tuple` is left out: `SHAPE` is a tuple" in done.stderr
    assert "defined inside a function" in done.stderr
    assert "`reserved` is left out: `null` has a meaning of its own" in done.stderr
    assert not {"takes_a_tuple", "nested", "reserved"} & set(kernels)
