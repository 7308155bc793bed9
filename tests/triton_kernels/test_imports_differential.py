"""In generated programs, each constant equals that of a plain import, or is unresolved."""

import json
from pathlib import Path

import pytest

from support import INSTALLED, ROOT, run

PROGRAM_COUNT = 40
# Python 3.10 to 3.15. Each has its own bytecode.
PYTHON_PREFIXES = ["python/3.10", "python/3.11", "ops", "ops-newer", "python/3.14", "python/3.15"]
SOURCE = """
def set_up(key):
    from state import TABLE
    size = key; TABLE["size"] = size
    TABLE[key] = SIZES[0] = LIMITS[1]
    TABLE.level = size
"""
SUMMARIZE = """
import sys
from kiln_python.bytecode import summarize
module = compile(sys.argv[1], "k.py", "exec")
summary = summarize(module.co_consts[0])
print(summarize(module).decorated, *summary.imports - {("state", ())}, sep="\\n")
print(*summary.escapes, *summary.writes, sep="\\n")
"""

pytestmark = pytest.mark.parametrize("prefix", PYTHON_PREFIXES)


def run_python(prefix, *arguments):
    """Without site-packages, which may hold PyTorch."""
    env = {"PYTHONPATH": ROOT / "src/compile/python_host"}
    return run(INSTALLED / prefix / "bin/python", "-BS", *arguments, env=env).stdout.splitlines()


def test_every_python_version_gives_the_same_summary(prefix):
    assert run_python(prefix, "-c", SUMMARIZE, SOURCE) == [
        "[]",
        "Import(module='state', attributes=('TABLE',))",
        "('LIMITS', Item(key=1))",
        "('TABLE', Item(key='size'))",
        "('TABLE', Item(key=None))",
        "('SIZES', Item(key=0))",
        "('TABLE', 'level')",
    ]


def test_each_resolved_constant_equals_that_of_a_plain_import(prefix):
    script = Path(__file__).with_name("import_programs.py")
    first_seed = PYTHON_PREFIXES.index(prefix) * PROGRAM_COUNT
    lines = run_python(prefix, script, first_seed, first_seed + PROGRAM_COUNT)
    results = list(map(json.loads, lines))
    assert len(results) == 2 * PROGRAM_COUNT
    pairs = list(zip(results[::2], results[1::2], strict=True))
    mismatches = [
        (seed, name)
        for seed, (expected, actual) in enumerate(pairs, first_seed)
        for name in actual
        if actual[name] != expected[name]
    ]
    assert mismatches == []
    resolved_share = sum(map(len, results[1::2])) / sum(map(len, results[::2]))
    assert 0.3 < resolved_share < 0.95
