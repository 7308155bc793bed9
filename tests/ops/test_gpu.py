"""Here the toolchain's Python must have GPU builds of PyTorch and JAX."""

import pytest

from ops.helpers import KERNELS, build, build_test_packages, check
from support import WORKLOAD, tool_path

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_operators(framework):
    packages = build_test_packages(framework, "--target", "sm_90a")
    check(tool_path("python"), f"{framework}_*.py", packages, device="cuda")


def test_workload():
    packages = [WORKLOAD]
    for manifest in (
        WORKLOAD / "layers.yaml",
        WORKLOAD / "pointwise.yaml",
        KERNELS / "gpu_only.yaml",
    ):
        packages += build(manifest, manifest.stem, ["torch", "jax", "python"])
    check(tool_path("python"), "workload_checks.py", packages, device="cuda")
