"""Recording stand-ins for the GPU drivers, compiled against the vendors' own headers.

    driver = StandIn(cuda=["9.0", "8.6=Some GPU"], hip=["gfx942"])
    run("./program", env=driver.env)
    assert driver.calls("launch")[0]["grid"] == [4, 1, 1]

They keep contexts, streams, events and memory (which is the host's), and run no kernel. A launch
is checked, and its parameters are read as the image's own table lays them out.
"""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

from support import STRICT, run, tool_path

HERE = Path(__file__).resolve().parent
FILES = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so"}


def header_flags(backend):
    """The flags that find cuda.h or hip/hip_runtime_api.h."""
    if backend == "cuda":
        return ["-isystem", tool_path("cuda") / "include"]
    return ["-D__HIP_PLATFORM_AMD__", "-idirafter", tool_path("rocm") / "include"]


@functools.cache
def library(backend):
    """Builds a stand-in once in each process. Programs that call it themselves link this file."""
    folder = Path(tempfile.mkdtemp(prefix="stand-in-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    name = FILES[backend]
    sources = [HERE / source for source in (f"{backend}.c", "recorder.c", "image.c")]
    flags = [*STRICT, "-shared", "-fPIC", f"-Wl,-soname,{name},-Bsymbolic", *header_flags(backend)]
    run("cc", *flags, *sources, "-o", folder / name)
    return folder / name


class StandIn:
    """A machine with these devices. `None` leaves a driver out, and `[]` gives it no device.

    `failing` names a driver function that then always returns an error. `cuda_version` is what
    cuDriverGetVersion gives. A HIP device may have target features, as in "gfx90a:xnack+".
    """

    def __init__(self, cuda=None, hip=None, failing=None, record=True, cuda_version=None):
        devices = {"cuda": cuda, "hip": hip}
        present = {backend: specs for backend, specs in devices.items() if specs is not None}
        self.libraries = [library(backend) for backend in present]
        self.log = Path(tempfile.mkdtemp(dir=self.libraries[0].parent)) / "calls.jsonl"
        self.env = {
            "LD_LIBRARY_PATH": ":".join(str(path.parent) for path in self.libraries),
            "STAND_IN_LOG": self.log if record else None,
            "STAND_IN_FAIL": failing,
            "STAND_IN_CUDA_VERSION": cuda_version,
            **{f"STAND_IN_{name.upper()}": ",".join(specs) for name, specs in present.items()},
        }

    def calls(self, *kinds):
        """What has been recorded, oldest first: all of it, or only these kinds.

        The kinds are launch, load, unload, allocate, free, clear, copy, tensor_map, signal and
        wait. A launch's `params` are bytes.
        """
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        calls = [json.loads(line) for line in lines]
        for call in calls:
            if "params" in call:
                call["params"] = [bytes.fromhex(param) for param in call["params"]]
        return [call for call in calls if not kinds or call["call"] in kinds]
