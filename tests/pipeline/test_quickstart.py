import pytest

from support import ROOT, STRICT, run

QUICKSTART = ROOT / "examples/quickstart"


@pytest.mark.gpu
def test_it_runs_on_the_gpu():
    run("kiln", "test", QUICKSTART / "kernels.yaml", "--out", "out")
    library = ["-Iout/include", "out/lib/libquickstart.a", "-ldl", "-lpthread"]
    run("cc", *STRICT, QUICKSTART / "main.c", *library, "-o", "main")
    assert [line.split() for line in run("./main").stdout.splitlines()] == [
        ["CPU", "scale_add", "9.000", "19.500", "30.500", "41.000"],
        ["GPU", "scale_add", "9.000", "19.500", "30.500", "41.000"],
        ["GPU", "softmax", "0.013", "0.035", "0.256", "0.696"],
        ["GPU", "relu", "0.000", "0.000", "1.000", "2.000"],
    ]
