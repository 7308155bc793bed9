"""The Python module with GPU arrays, against the recording drivers."""

import struct
import sys

import pytest

from drivers import StandIn
from ops.helpers import KERNELS, build
from support import WORKLOAD, run

PRELUDE = """
import ctypes, sys
import numpy as np

driver, kind = ctypes.CDLL(sys.argv[1]), int(sys.argv[2])
pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
pointer_in.restype, pointer_in.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
if kind == 2:
    driver.cuInit(0)


class OnGpu:
    '''Host memory, as the stand-ins' is, that says it is on a GPU.'''

    def __init__(self, device, array=None):
        self.array = np.ones(8, np.float16) if array is None else array
        self.device = (kind, device)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream, max_version):
        assert stream == (1 if kind == 2 else 0)
        capsule = self.array.__dlpack__()
        (ctypes.c_int32 * 2).from_address(pointer_in(capsule, b"dltensor") + 8)[:] = self.device
        return capsule
"""

PROGRAM = """
import layers_python

x = OnGpu(1)
layers_python.scale_add(x, x, x, 0.125)
print(x.array.ctypes.data)
try:
    layers_python.scale_add(x, OnGpu(0), x, 0.125)
except ValueError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("backend", "devices", "target", "kind"),
    [("cuda", ["8.0", "9.0"], "sm_90a", 2), ("hip", ["gfx90a", "gfx942"], "gfx942", 10)],
)
def test_a_call_goes_to_its_arrays_device(backend, devices, target, kind):
    only = ["--kernel", "scale_add", "--target", target]
    (packages,) = build(WORKLOAD / "layers.yaml", "out", ["python"], *only)
    driver = StandIn(**{backend: devices})
    env = {**driver.env, "PYTHONPATH": packages}
    done = run(sys.executable, "-c", PRELUDE + PROGRAM, driver.libraries[0], kind, env=env)
    address, refusal = done.stdout.splitlines()
    (launch,) = driver.calls("launch")
    scalars = [struct.pack("f", 0.125), struct.pack("i", 8)]
    assert launch["params"][:5] == [struct.pack("Q", int(address))] * 3 + scalars
    assert refusal == f"layers.scale_add: `y` is on {backend}:0, but `x` is on {backend}:1"


def run_on_mock_gpu(manifest, kernels, program):
    """Returns the program's output lines, and the driver."""
    options = [f"--kernel={kernel}" for kernel in kernels]
    (packages,) = build(KERNELS / manifest, "out", ["python"], "--target", "sm_90a", *options)
    driver = StandIn(cuda=["9.0"])
    env = {**driver.env, "PYTHONPATH": packages}
    done = run(sys.executable, "-c", PRELUDE + program, driver.libraries[0], 2, env=env)
    return done.stdout.splitlines(), driver


def test_an_input_that_overlaps_an_output_must_be_the_same_view_and_not_zeroed():
    program = """
import kinds_python

memory = np.ones(8, np.float32)
x, shifted = OnGpu(0, memory[:4]), OnGpu(0, memory[1:5])
for op, total in (kinds_python.zeroed, x), (kinds_python.in_place, shifted):
    try:
        op(total, x)
    except ValueError as error:
        print(error)
kinds_python.in_place(x, x)
"""
    lines, driver = run_on_mock_gpu("kinds.yaml", ["zeroed", "in_place"], program)
    assert lines == [
        "kinds.zeroed: `total` is zeroed, but shares memory with `x`; pass separate arrays",
        "kinds.in_place: `total` is written, but shares memory with `x`; pass separate arrays",
    ]
    assert [call["call"] for call in driver.calls("clear", "launch")] == ["launch"]


def test_a_symbol_array_reaches_the_driver():
    program = """
import gpu_only_python

keys, out = OnGpu(0, np.zeros(1, np.int32)), OnGpu(0, np.zeros(1, np.float32))
gpu_only_python.look_up(keys, out, np.float32([5, 6, 7, 8]))
"""
    _, driver = run_on_mock_gpu("gpu_only.yaml", ["look_up"], program)
    assert [call["bytes"] for call in driver.calls("copy")] == [struct.pack("4f", 5, 6, 7, 8).hex()]
