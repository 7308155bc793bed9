"""The program runs as it would alone, and its tests carry what the JIT read and wrote."""

import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from record.helpers import STAND_IN, kernels_in, record, record_program
from support import run, write


def write_program(body):
    header = "import torch\nimport triton\nimport triton.language as tl\n"
    Path("main.py").write_text(header + textwrap.dedent(body))


def arrays(test, dtype=np.float32):
    with np.load(test["recorded"]) as file:
        return {name: file[name].view(dtype).tolist() for name in file}


@pytest.mark.parametrize("triton", ["3.3.1", None, "3.9.0"])
def test_each_triton_gives_the_same_entries_under_its_jit_and_its_interpreter(triton):
    settings = {"triton": triton, "options": ["--save-data"]}
    _, compiled = record_program("scale.py", "jit", "float32:4", jit=True, **settings)
    _, interpreted = record_program("scale.py", ".", "float32:4", **settings)
    # The autotuner has run the kernel before the real launch, yet the output starts unwritten.
    expected = {"in.x": [0, 1, 2, 3], "in.out": [0, 0, 0, 0], "out.out": [0, 2, 4, 6]}
    assert arrays(interpreted["scale"]["tests"][0]) == expected
    for kernels in (compiled, interpreted):
        for kernel in kernels.values():
            del kernel["tests"][0]["recorded"]
    assert compiled == interpreted
    assert compiled["scale"]["grid"] == ["cdiv(n, BLOCK)"]
    assert compiled["scale"]["args"]["WIDTH"]["value"] == "next_pow2(n)"
    assert len(compiled["scale"]["configs"]) == 2


def test_the_program_keeps_its_streams_arguments_path_and_sitecustomize():
    write("site", {"sitecustomize.py": "NAME = 'theirs'\n"})
    program = (
        "import sitecustomize, sys;"
        "print(sitecustomize.NAME, sys.argv[1:], input(), [p for p in sys.path if 'kiln-' in p])"
    )
    command = ["--out", "k.yaml", "--", sys.executable, "-c", program, "@file", "--out"]
    done = run("kiln", "record", *command, env={"PYTHONPATH": "site"}, input="typed\n", status=1)
    assert done.stdout == "theirs ['@file', '--out'] typed []\n"
    assert sorted(path.name for path in Path().iterdir()) == ["site"]


def test_a_missing_program_is_named():
    done = run("kiln", "record", "--out", "k.yaml", "--", "./no-such-program", status=1)
    assert "cannot start ./no-such-program" in done.stderr


def test_child_processes_are_recorded_into_a_manifest_in_another_folder():
    launcher = """
        import os, subprocess, sys, torch, scale
        scale.main(torch.float32, 2)
        if os.fork() == 0:
            scale.main(torch.float32, 3)
            os._exit(0)
        os.wait()
        subprocess.run([sys.executable, scale.__file__, "float32:5", "float32:2"], cwd="/")
    """
    source = (STAND_IN.parent / "programs/scale.py").read_bytes()
    write("my cödé", {"launcher.py": launcher, "scale.py": source})
    record("my cödé/launcher.py", out="new: folder/2 layers.yaml")
    scale = kernels_in("new: folder/2 layers.yaml")["scale"]
    assert scale["source"] == "../my cödé/scale.py"
    assert [test["n"] for test in scale["tests"]] == [2, 3, 5]


def test_data_follows_views_and_the_size_cap():
    program = """
        @triton.jit
        def in_place(x, out):
            tl.store(out, tl.load(x) + 1)

        @triton.jit
        def interleaved(even, odd):
            tl.store(even + 2, 7.0)
            tl.store(odd, 8.0)

        @triton.jit
        def gather(x, index):
            tl.store(x, tl.load(x + tl.load(index)))

        @triton.jit
        def many_indices(index): ...

        @triton.jit
        def repeated(x, step): ...

        x = torch.zeros(4)
        in_place[(1,)](x[1:3], x[1:3])
        in_place[(1,)](x[1:], x[3:])
        x[3] = 0
        interleaved[(1,)](x[0::2], x[1::2])
        gather[(1,)](torch.zeros(1000), torch.tensor([5], dtype=torch.int32))
        many_indices[(1,)](torch.zeros(1000, dtype=torch.int32))
        for step in range(300):
            repeated[(1,)](x, 16 * step + 2)
    """
    write_program(program)
    record("main.py", options=["--save-data", "--max-data", "1K"])
    kernels = kernels_in()
    assert kernels["in_place"]["args"] == {"x": "const fp32*", "out": "fp32*"}
    assert "aligned" not in kernels["in_place"]
    assert arrays(kernels["in_place"]["tests"][0])["out.out"] == [1, 0]
    views = arrays(kernels["interleaved"]["tests"][0])
    assert (views["out.even"], views["out.odd"]) == ([0, 1, 7], [8, 0, 0])
    assert arrays(kernels["gather"]["tests"][0], np.int32) == {"in.index": [5]}
    assert "tests" not in kernels["many_indices"]
    assert len(kernels["repeated"]["tests"]) == 3
    run("kiln", "test", "kernels.yaml", "--out", "out", status=77)


def test_host_descriptors_get_their_shapes_from_the_code_or_the_caller():
    program = """
        from triton.tools.tensor_descriptor import TensorDescriptor

        @triton.jit
        def copy(source, destination, rows, cols):
            destination.store([0, 0], source.load([0, 0]))

        def launch(x, destination):
            rows, cols = x.shape
            copy[(1,)](TensorDescriptor.from_tensor(x, [8, 16]), destination, rows, cols)

        launch(torch.ones(8, 16), TensorDescriptor.from_tensor(torch.zeros(8, 32)[:, :16], [8, 16]))
    """
    write_program(program)
    record("main.py", options=["--target", "sm_90a"])
    copy = kernels_in()["copy"]
    source = {"type": "const fp32*", "shape": ["rows", "cols"], "descriptor": [8, 16]}
    assert copy["args"]["source"] == source
    assert copy["args"]["destination"]["strides"] == ["destination_stride0", 1]
    assert copy["tests"][0]["destination_stride0"] == 32
    run("kiln", "test", "kernels.yaml", "--out", "out", status=77)
