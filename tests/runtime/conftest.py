import pytest

from drivers import StandIn
from runtime.helpers import KERNELS, Library, Machine


@pytest.fixture(scope="session")
def gpu_library(tmp_path_factory):
    return Library(KERNELS / "gpu.yaml", tmp_path_factory.mktemp("gpu"))


@pytest.fixture(scope="session")
def cuda_library(tmp_path_factory):
    """The same kernels for a machine that has no compiler for AMD."""
    return Library(KERNELS / "gpu.yaml", tmp_path_factory.mktemp("cuda"), "--target", "sm_90a")


@pytest.fixture(scope="session")
def cpu_library(tmp_path_factory):
    return Library(KERNELS / "cpu.yaml", tmp_path_factory.mktemp("cpu"))


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def machine(request):
    if request.param == "real":
        return Machine(request.getfixturevalue("cuda_library"), None)
    return Machine(request.getfixturevalue("gpu_library"), StandIn(cuda=["9.0"]))


@pytest.fixture
def recorded(gpu_library):
    return Machine(gpu_library, StandIn(cuda=["9.0"]))
