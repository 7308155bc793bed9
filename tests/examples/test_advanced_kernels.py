"""The TMA matmul and the paged attention build with no GPU, and are right on one."""

import json
from pathlib import Path

import pytest

from support import ROOT, run


def manifest(example):
    return ROOT / "examples" / example / "kernels.yaml"


def functions_in(out):
    index = json.loads(Path(out, "bundle/index.json").read_text())
    return {function["name"]: function for function in index["functions"]}


def parameter_kinds(variant):
    return [next(iter(param["source"])) for param in variant["params"]]


def test_the_tma_matmul_takes_descriptors_in_one_form_and_scratch_in_the_other():
    run("kiln", "build", manifest("tma-matmul"), "--out", "out")
    functions = functions_in("out")
    for variant in functions["matmul_fp16"]["variants"]:
        assert parameter_kinds(variant).count("tensor_map") == 3
    for variant in functions["matmul_on_device_fp16"]["variants"]:
        assert "scratch" in parameter_kinds(variant)
    assert "workers" not in Path("out/include/tma.h").read_text().split("tma_matmul_fp16(")[1][:200]


def test_the_paged_attention_drops_its_optional_pointer_where_that_is_null():
    arguments = ["--out", "out", "--target", "sm_90a"]
    run("kiln", "test", manifest("paged-attention"), *arguments, status=77)
    variants = functions_in("out")["attention"]["variants"]
    passes_slopes = [{"arg": "slopes"} in [p["source"] for p in one["params"]] for one in variants]
    assert passes_slopes == ["slopes" not in one["specialized"] for one in variants]
    assert set(passes_slopes) == {False, True}


@pytest.mark.gpu
@pytest.mark.parametrize("example", ["tma-matmul", "paged-attention"])
def test_every_variant_matches_its_reference(example):
    run("kiln", "test", manifest(example), "--out", "out", "--no-device", "fail")
