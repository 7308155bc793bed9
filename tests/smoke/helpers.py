import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import yaml

from support import STRICT, run, write

HERE = Path(__file__).parent


def manifest(kernels, folder=".", targets=("cpu",)):
    text = yaml.safe_dump(
        {"name": "demo", "targets": list(targets), "kernels": kernels}, sort_keys=False
    )
    write(folder, {"kernels.yaml": text})
    return Path(folder) / "kernels.yaml"


def array(element, *shape, **keys):
    return {"type": f"{element}*", "shape": list(shape), **keys}


def build(path, out, *options):
    """Makes the library and its cases, and runs nothing."""
    run("kiln", "build", path, "--out", out, *options)
    run("gen-harness", Path(out) / "bundle", "--out", Path(out) / "tests")
    return Path(out)


def results(junit):
    """{case: its failures' text, which is empty for a pass and None for a skip}."""

    def verdict(case):
        return None if case.find("skipped") is not None else case.findtext("failure", "")

    return {case.get("name"): verdict(case) for case in ElementTree.parse(junit).iter("testcase")}


def compile_harness(out, *flags, output="harness", compiler="cc"):
    program = Path(out) / "tests" / output
    [source], [library] = Path(out).glob("tests/*_harness.c"), Path(out).glob("lib/*.a")
    strict = ["-std=c11", "-Wpedantic", *STRICT]
    run(compiler, *strict, *flags, source, library, "-ldl", "-lpthread", "-o", program)
    return program.absolute()


def run_both_front_ends(out, *harness_flags):
    """Asserts that smoke-run and the harness report the same failures, and returns `results`."""
    smoke = run("smoke-run", out, "--junit", "report.xml", status=None)
    harness = compile_harness(out, *harness_flags)
    printed = run(harness, "--variant", "all", status=smoke.returncode).stdout
    cases = results("report.xml")
    actual = {name: [] for name in cases}
    for name, label, lines in re.findall(r"^(\S.*) \[(.*)\]\n((?:  .*\n)+)", printed, re.MULTILINE):
        *failures, verdict = [line.strip() for line in lines.splitlines()]
        if verdict == "FAILED":
            actual[name] += [f"variant `{label}`: {failure}" for failure in failures]
    assert actual == {name: failures.splitlines() for name, failures in cases.items()}
    return cases


FAULTS = {
    "WRONG_VALUE": r"out\[2, 5\] is -?[\d.]+, expected -?[\d.]+ \(off by .*; 1 of 21 elements",
    "MISSED_ELEMENT": r"out\[2, 6\] was never written, expected -?[\d.]+",
    "PAST_THE_END": r"out was written past its end: -?[\d.]+ at offset 23",
    "BEFORE_THE_START": r"out was written before its start: 1.0 at offset -1",
    "IN_A_GAP": r"out was written in a gap between its strides: .* at offset 7",
    "INTO_AN_INPUT": r"x was written though it is const: 1.0 at offset 3",
    "CRASH": r"crashed",
    "HANG": r"it hung",
}


def faulty_manifest(folder, target):
    """A kernel for each planted fault, with the faulty variant between two sound ones."""
    is_cpu = target == "cpu"
    source = "faults.c" if is_cpu else "faults.cu"
    files = {
        source: (HERE / "faults.c").read_text(),
        "reference.py": "def twice(x, out): out[...] = 2 * x",
    }
    write(folder, files)
    layout = {"strides": ["stride", 1]}
    kernels = {
        fault.lower(): {
            "source": source,
            "entry": "twice",
            "args": {
                "x": array("const fp32", "rows", "cols", **layout),
                "out": array("fp32", "rows", "cols", role="out", **layout),
                "rows": "i32",
                "cols": "i32",
                "stride": "i32",
            },
            "constants": {"FAULT": [0, number, 100]},
            "grid": [1],
            **({} if is_cpu else {"block": [1], "compiler": "nvrtc"}),
            "reference": "reference.py:twice",
            "tests": [{"rows": 3, "cols": 7, "stride": 8}, {"rows": 1, "cols": 2, "stride": 2}],
        }
        for number, fault in enumerate(FAULTS, 1)
    }
    return manifest(kernels, folder, [target])
