"""Which variants a manifest gives, and in what order."""

import json

import jsonschema
import pytest
import yaml

from manifest.sample import edited, index_of
from support import ROOT, contents, run, write


def labels(text, *options):
    variants = index_of(text, *options)["functions"][0]["variants"]
    return [variant["label"].removeprefix("cpu ") for variant in variants]


def with_keys(keys):
    return edited("    constants: {BLOCK: [64]}", "    constants: {BLOCK: 64}\n    " + keys)


def test_specialized_and_aligned_variants_come_before_their_fallbacks():
    text = with_keys("aligned: [x]\n    fallback: true")
    text = text.replace("n: i32", "n: {type: i32, specialize: [any, 3]}")
    assert labels(text) == [
        "BLOCK=64 n=3 aligned",
        "BLOCK=64 n=3",
        "BLOCK=64 aligned",
        "BLOCK=64",
    ]


def test_alignment_tiers_keep_their_order():
    assert labels(with_keys("aligned: [[x, n], [x]]")) == [
        "BLOCK=64 aligned(x,n)",
        "BLOCK=64 aligned(x)",
    ]


def test_configs_merge_constants_and_when_filters_a_sweep():
    configs = "[{constants: {A: [1, 2, 3]}}, {constants: {A: 4, BLOCK: 8}, when: n < 9}]"
    text = with_keys(f"when: A != 2\n    configs: {configs}")
    assert labels(text) == ["BLOCK=64 A=1", "BLOCK=64 A=3", "BLOCK=8 A=4"]
    variants = index_of(text)["functions"][0]["variants"]
    assert [variant.get("when") for variant in variants] == [None, None, "n < 9"]


def test_combinations_that_no_call_reaches_are_not_built():
    text = with_keys("host_args: {HAS: {type: bool, value: x != null, specialize: [false, true]}}")
    text = text.replace("shape: [n]}", "shape: [n], specialize: [null, any]}")
    assert labels(text) == ["BLOCK=64 x=null HAS=false", "BLOCK=64 HAS=true"]
    assert index_of(text)["functions"][0]["variants"][1]["when"] == "x != null"


def test_target_leaves_out_the_kernels_that_cannot_serve_it():
    manifest = ROOT / "examples/quickstart/kernels.yaml"
    run("compile-kernel", manifest, "--out", "bundle", "--target", "cpu", "--name", "other")
    index = json.loads(contents("bundle")["index.json"])
    assert (index["name"], [f["name"] for f in index["functions"]]) == ("other", ["scale_add"])


def test_the_bundle_carries_the_modules_that_a_reference_imports():
    write(
        ".", {"util/__init__.py": "", "util/a.py": "from . import b", "util/b.py": "", "c.py": ""}
    )
    write(".", {"other.py": "import numpy\nfrom util import (\n  a,\n)\ndef scale(): ..."})
    files = index_of(edited("reference.py", "other.py"))["tests"]["files"]
    assert list(files) == ["other.py", "util/__init__.py", "util/a.py", "util/b.py"]


def test_the_schema_accepts_our_manifests_and_no_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(run("kiln", "schema").stdout))
    paths = [*ROOT.glob("examples/**/kernels.yaml"), *ROOT.glob("benches/workload/*.yaml")]
    assert len(paths) >= 4
    for path in paths:
        validator.validate(yaml.safe_load(path.read_text()))
    with pytest.raises(jsonschema.ValidationError):
        validator.validate(yaml.safe_load(edited("grid", "gird")))
