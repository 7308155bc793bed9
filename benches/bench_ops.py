"""What a small PyTorch operator costs on the GPU, beside Triton's ways of calling its kernel."""

import json
from pathlib import Path

from measure import speedup
from support import WORKLOAD, run, tool_path

NEEDS_GPU = True
SCRIPTS = Path(__file__).resolve().parent / "ops"


def main(folder):
    run("kiln", "build", WORKLOAD / "layers.yaml", "--out", "out", "--op=torch", "--op=python")

    def measured(script, *arguments, cache="calls"):
        env = {
            "PYTHONPATH": f"out/ops/torch:out/ops/python:{WORKLOAD}",
            "TRITON_CACHE_DIR": folder / cache,
        }
        return json.loads(
            run(tool_path("python"), "-B", SCRIPTS / script, *arguments, env=env).stdout
        )

    call = measured("calls.py")
    work = "a small PyTorch op call"
    speedup(work, call["package"], "`torch.library.triton_op`", call["triton_op"], "5x")
    speedup(work, call["package"], "Triton's JIT launcher and `empty_like`", call["jit"], "2x")
    speedup(work, call["package"], "`torch.add`", call["add"], "")
    speedup(f"{work}, through `torch.ops`", call["torch_ops"], "`triton_op`", call["triton_op"], "")
    speedup("the same through the Python module", call["module"], "the JIT", call["jit"], "")

    ours = measured("first_result.py", "kiln")
    theirs = measured("first_result.py", "jit", cache="cold")
    speedup("import to first result", ours, "the JIT with a cold cache", theirs, "20x")
