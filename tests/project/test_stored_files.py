"""Files that earlier releases wrote still open. Never regenerate those in tests/data/stored."""

import pytest

from support import ROOT, contents, run

STORED = ROOT / "tests/data/stored"


def named(paths):
    return [pytest.param(path.parent, id=str(path.parent.relative_to(STORED))) for path in paths]


@pytest.mark.parametrize("bundle", named(sorted(STORED.glob("*/*/index.json"))))
def test_an_index_gives_a_library_source(bundle):
    """Most have no images, which are large and which only the index describes."""
    run("gen-header", bundle, "--out", "generated")
    assert sorted(name[-2:] for name in contents("generated")) == [".c", ".h"]


@pytest.mark.parametrize("bundle", named(sorted(STORED.glob("*/*/images"))))
def test_a_bundle_opens_whole(bundle):
    run("kiln", "merge", bundle, "--out", "copy")
    assert contents("copy") == contents(bundle)
    run("bin2obj", bundle, "--out", "images.o")
    run("gen-harness", bundle, "--out", "tests")


@pytest.mark.parametrize("bundle", named(sorted(STORED.glob("*/*/tuning.json"))))
def test_a_tuning_file_still_applies(bundle):
    run("gen-header", bundle, "--out", "plain")
    run("gen-header", bundle, "--out", "tuned", "--tuning", bundle / "tuning.json")
    assert contents("plain") != contents("tuned")
