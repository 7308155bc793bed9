"""Copies a launch's tensors before and after it, to find those that it changed.

Only with `--save-data` are they written, into the `.npz` that a recorded test names.
"""

import ctypes
import sys
import zipfile
from typing import Any

from . import log, values

bytes_left: int = log.SETTINGS["max_total_data"]


def extent(value: Any) -> int:
    """The bytes from an argument's first element to the end of its last."""
    layout = values.layout(value) or {}
    axes = list(zip(layout["shape"], layout["strides"], strict=True))
    last = sum((size - 1) * stride for size, stride in axes)
    item_size: int = values.torch_tensor(value).element_size()
    return (last + 1) * item_size if all(size for size, _ in axes) else 0


def copy_out(value: Any) -> Any:
    tensor, torch = values.torch_tensor(value), sys.modules["torch"]
    start = tensor.storage_offset() * tensor.element_size()
    view = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    view.set_(tensor.untyped_storage(), start, (extent(value),), (1,))
    return view.to("cpu", copy=True)


def elements(memory: Any, value: Any) -> Any:
    """The bytes of `memory` that are `value`'s own, without the gaps between them."""
    layout, item_size = values.layout(value) or {}, values.torch_tensor(value).element_size()
    axes = zip(layout["shape"], layout["strides"], strict=True)
    shape = [size if stride else min(size, 1) for size, stride in axes]
    strides = [stride * item_size for stride in layout["strides"]]
    return memory.as_strided([*shape, item_size], [*strides, 1])


class Snapshot:
    def __init__(self, pointers: dict[str, Any]) -> None:
        global bytes_left
        self.pointers = pointers
        self.before: dict[str, Any] = {}
        torch = sys.modules["torch"]
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return
        # Past the cap, random numbers can stand in for all but the integers, which may be indices.
        tensors = ((name, values.torch_tensor(value)) for name, value in pointers.items())
        integers = [name for name, tensor in tensors if not tensor.is_floating_point()]
        for names in (list(pointers), integers):
            size = sum(extent(pointers[name]) for name in names)
            if size <= min(log.SETTINGS["max_data"], bytes_left):
                bytes_left -= size
                self.before = {name: copy_out(pointers[name]) for name in names}
                return

    def overlaps(self, name: str) -> list[str]:
        """The other arguments that share some of this one's memory."""
        starts = {
            key: values.torch_tensor(value).data_ptr() for key, value in self.pointers.items()
        }
        ends = {key: starts[key] + extent(value) for key, value in self.pointers.items()}
        others = (key for key in starts if key != name)
        return [key for key in others if starts[key] < ends[name] and starts[name] < ends[key]]

    def changes(self) -> dict[str, Any]:
        changed = {}
        for name, before in self.before.items():
            value = self.pointers[name]
            after = copy_out(value)
            if self.overlaps(name):
                # A test gives each pointer its own memory, where no neighbour fills the gaps.
                after, with_neighbours = before.clone(), after
                elements(after, value).copy_(elements(with_neighbours, value))
            if not after.equal(before):
                changed[name] = after
        return changed

    def write_archive(self, changed: dict[str, Any]) -> str:
        arrays = {f"in.{name}": memory for name, memory in self.before.items()}
        arrays |= {f"out.{name}": memory for name, memory in changed.items()}
        file = f"{log.unique_name()}.npz"
        with zipfile.ZipFile(log.FOLDER / file, "w") as archive:
            for name, memory in arrays.items():
                member = zipfile.ZipInfo(f"{name}.npy")
                archive.writestr(member, as_npy(memory), zipfile.ZIP_DEFLATED, compresslevel=1)
        return file

    def save(self) -> dict[str, Any] | None:
        if not self.before:
            return None
        changed = self.changes() if len(self.before) == len(self.pointers) else {}
        file = self.write_archive(changed) if log.SETTINGS["save_data"] else None
        starts = {name: values.torch_tensor(self.pointers[name]).data_ptr() for name in changed}
        overlapping = [name for name in changed if changed.keys() & self.overlaps(name)]
        return {"file": file, "changed": starts, "overlapping": overlapping}


def as_npy(memory: Any) -> bytes:
    """NumPy's file format, written here as the program may not have NumPy."""
    fields = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({len(memory)},), }}"
    header = f"{fields:117}\n".encode()
    data = ctypes.string_at(memory.data_ptr(), len(memory))
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + data
