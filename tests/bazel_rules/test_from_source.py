"""Slow: builds kernelkiln itself."""

from bazel_rules.helpers import VERSIONS, workspace
from support import ROOT, run


def test_bazel_builds_the_binaries_from_source():
    run("cargo", "fetch", "--locked", cwd=ROOT)
    rust = run("rustc", "--print", "sysroot").stdout.strip()
    tags = [f'kiln.binaries(rust = "{rust}")', "kiln.compilers(pinned = [])"]
    with workspace(VERSIONS[-1], ".", *tags) as bazel:
        unoptimized = "--host_action_env=CARGO_PROFILE_RELEASE_OPT_LEVEL=0"
        cpu_only = "--@kernelkiln//rules:targets=cpu"
        assert bazel("run", ":main", unoptimized, cpu_only, timeout=1800).stdout == "2 4 6\n"
