"""Mistakes in MODULE.bazel."""

import re

import pytest

from bazel_rules.helpers import HOME, PREBUILT, VERSIONS, pinned_compilers, workspace
from support import write

NO_COMPILERS = "kiln.compilers(pinned = [])"


@pytest.fixture(scope="module")
def bazel(tmp_path_factory):
    with workspace(VERSIONS[-1], tmp_path_factory.mktemp("bazel")) as bazel:
        yield bazel


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ([PREBUILT, 'kiln.compilers(local = {"nvcc": "/usr"})'], "`local` has no 'nvcc'"),
        (
            [PREBUILT, 'kiln.compilers(pinned = [], local = {"cuda": "gone"})'],
            "gone does not exist",
        ),
        (['kiln.binaries(prebuilt = "kernels")', NO_COMPILERS], "kernels has no ascend-link"),
        ([PREBUILT, NO_COMPILERS, NO_COMPILERS], "kiln.compilers is given 2 times"),
    ],
)
def test_a_wrong_setting_is_named(bazel, tags, message):
    bazel.configure(*tags)
    assert message in bazel("build", ":demo", status=1).stderr


def test_a_python_with_another_hash_is_refused(bazel):
    bazel.configure(PREBUILT, re.sub("[0-9a-f]{64}", "0" * 64, pinned_compilers()))
    # The only downloads here are of file:// addresses.
    failed = bazel("build", ":demo", "--norepository_disable_download", status=1)
    assert "Checksum was" in failed.stderr


def test_a_wheel_with_another_hash_is_refused(bazel, tmp_path):
    write(tmp_path, {wheel.name: b"damaged" for wheel in (HOME / "wheels").iterdir()})
    bazel.configure(PREBUILT, pinned_compilers(), 'kiln.compilers(pinned = ["cuda"])')
    failed = bazel("build", ":demo", f"--repo_env=PIP_FIND_LINKS={tmp_path}", status=1)
    assert "DO NOT MATCH THE HASHES" in failed.stderr
