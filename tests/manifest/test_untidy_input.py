"""Manifests as people save and type them give the bundle that the clean one gives."""

import json
from pathlib import Path

import pytest
import yaml

from manifest.sample import FILES, MANIFEST, compile_manifest, edited
from support import contents, run, write

MERGED = "x-common: &common {source: scale.c}\n" + edited("source: scale.c", "<<: *common")
SPELLINGS = {
    "bom and crlf": b"\xef\xbb\xbf" + MANIFEST.replace("\n", "\r\n").encode(),
    "comments": "# café\n---\n" + MANIFEST.replace("\n", "  # why\n\n"),
    "no final newline": MANIFEST.rstrip(),
    "json": json.dumps(yaml.safe_load(MANIFEST)),
    "anchor and merge": MERGED,
    "alias": edited("shape: [n]}", "shape: &size [n]}").replace("shape: [n]", "shape: *size"),
    "short float": edited("1.0e-5", "1e-5"),
    "quoted numbers": edited("{n: 3, by: 1.0e-5}", '{n: "3", by: "1e-5"}'),
    "whole float": edited("n: 3", "n: 3.0"),
    "upper-case target": edited("[cpu]", "[CPU]"),
    "scalars for lists": edited("[cpu]", "cpu").replace("[64]", "64").replace("[n]", "n"),
    "one test": edited("\n      - {", " {"),
    "other type names": edited("const fp32*", "const float32 *").replace("i32", "int32"),
    "triton's pointer": edited("{type: fp32*", '{type: "*fp32"'),
    "unquoted commas": edited('"min(cdiv(n, BLOCK), 1)"', "min(cdiv(n, BLOCK), 1)"),
    "triton's cdiv": edited("cdiv", "triton.cdiv"),
    "dot paths": edited("scale.c", "./scale.c").replace("reference.py", "./reference.py"),
    "empty keys": edited("    constants", "    host_args:\n    flags:\n    constants"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    write(folder, {**FILES, "kernels.yaml": MANIFEST})
    run("compile-kernel", folder / "kernels.yaml", "--out", folder / "bundle")
    return contents(folder / "bundle")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(spelling, clean):
    compile_manifest(SPELLINGS[spelling])
    assert contents("bundle") == clean


def test_linked_read_only_sources_in_a_folder_with_spaces_and_accents(clean):
    folder = Path("my kérnels (v2)")
    folder.mkdir()
    for number, (name, text) in enumerate({**FILES, "kernels.yaml": MANIFEST}.items()):
        stored = Path("store", str(number)).absolute()
        write(".", {stored: text})
        stored.chmod(0o444)
        (folder / name).symlink_to(stored)
    folder.chmod(0o555)
    run("compile-kernel", folder / "kernels.yaml", "--out", "bündle 1")
    assert contents("bündle 1") == clean


def test_errors_point_at_the_right_column_after_a_bom_and_accents():
    text = "\ufeff# é\r\n" + edited("BLOCK),", "BLOKC),").replace("\n", "\r\n")
    assert "kernels.yaml:13:25" in compile_manifest(text.encode(), status=1).stderr
