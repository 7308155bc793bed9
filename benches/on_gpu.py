"""Calls a built library on PyTorch's tensors, and times launches on the GPU's own clock."""

import ctypes
import importlib.util
import json
import statistics

import torch

from measure import duration, row

SCALARS = {"bool": ctypes.c_bool, "i32": ctypes.c_int32, "fp32": ctypes.c_float}
CUDA = 1


class Queue(ctypes.Structure):
    _fields_ = (
        ("backend", ctypes.c_int32),
        ("threads", ctypes.c_uint32),
        ("stream", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_size", ctypes.c_size_t),
    )


class Error(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int32), ("message", ctypes.c_char_p))


class Call:
    """One call of a function of the library in `out`, with its arguments given by name."""

    def __init__(self, out, name, /, **values):
        index = json.loads((out / "bundle/index.json").read_text())
        self.number = [function["name"] for function in index["functions"]].index(name)
        function = index["functions"][self.number]
        self.cells = [
            SCALARS[arg["type"]](values[arg["name"]])
            if arg["type"] in SCALARS
            else ctypes.c_void_p(address(values[arg["name"]]))
            for arg in function["args"]
            if "value" not in arg
        ]
        self.args = (ctypes.c_void_p * len(self.cells))(*map(ctypes.addressof, self.cells))
        self.queue = Queue(backend=CUDA, stream=torch.cuda.current_stream().cuda_stream)
        library = ctypes.CDLL(out / f"lib/lib{index['name']}.so")
        self.launch, select = (library[f"{index['name']}_kiln_{end}"] for end in ("call", "select"))
        self.launch.restype = select.restype = ctypes.POINTER(Error)
        chosen = ctypes.c_int32()
        check(select(self.queue, self.number, -1, self.args, ctypes.byref(chosen)))
        self.variant = function["variants"][chosen.value]

    def __call__(self):
        check(self.launch(self.queue, self.number, -1, self.args))


def address(tensor):
    return None if tensor is None else tensor.data_ptr()


def check(status):
    assert not status, status.contents.message.decode()


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def random(*shape):
    return torch.randn(shape, dtype=torch.float16, device="cuda")


def kernel_seconds(*launches, rounds=60):
    """The median of each. They take turns, each from a cold L2, with the host well ahead."""
    larger_than_l2 = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    events = [[] for _ in launches]
    for _ in range(rounds):
        torch.cuda._sleep(1_000_000)
        for launch, pairs in zip(launches, events, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            larger_than_l2.zero_()
            start.record()
            launch()
            end.record()
            pairs.append((start, end))
    torch.cuda.synchronize()
    return [statistics.median(a.elapsed_time(b) for a, b in pairs) / 1e3 for pairs in events]


def compare(work, ours, peer, theirs, output, target):
    """A row for two launches that must fill `output` alike."""
    results = []
    for launch in (ours, theirs):
        output.fill_(float("nan"))
        launch()
        results.append(output.clone())
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-2)
    ours, theirs = kernel_seconds(ours, theirs)
    row(work, duration(ours), peer, duration(theirs), f"{ours / theirs - 1:+.1%} time", target)
