import json
import re
from types import SimpleNamespace

import pytest

from smoke.helpers import FAULTS, build, compile_harness, faulty_manifest, results
from support import run


@pytest.fixture(scope="module", params=["cpu", pytest.param("sm_90a", marks=pytest.mark.gpu)])
def faulty(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    out = build(faulty_manifest(folder, request.param), folder / "out")
    limit = 2 if request.param == "cpu" else 5
    files = ["--junit", folder / "report.xml", "--tune", folder / "tuning.json"]
    done = run("smoke-run", out, "--timeout", limit, *files, status=1)
    return SimpleNamespace(folder=folder, out=out, done=done, cases=results(files[1]))


def test_each_fault_fails_its_own_variant_and_case_and_the_rest_still_run(faulty):
    for number, (fault, message) in enumerate(FAULTS.items(), 1):
        failure = faulty.cases[f"{fault.lower()} rows=3 cols=7 stride=8"]
        assert re.findall(r"variant `.*FAULT=(\d+)", failure) == [str(number)], failure
        assert re.search(message, failure), failure
        assert re.search(message, faulty.done.stdout)
        assert faulty.cases[f"{fault.lower()} rows=1 cols=2 stride=2"] == ""
    assert "8 of 16 cases failed" in faulty.done.stderr


def test_tuning_never_picks_a_variant_that_failed_any_case(faulty):
    picks = json.loads((faulty.folder / "tuning.json").read_text())["picks"]
    assert len(picks) == len(FAULTS)
    assert all(re.search(r"FAULT=(0|100)\b", name) for pick in picks for name in pick["variants"])


def test_the_standalone_program_finds_the_same_faults(faulty):
    harness = compile_harness(faulty.out)
    assert "16 passed, 0 failed" in run(harness).stdout
    for fault, message in list(FAULTS.items())[:-2]:
        printed = run(harness, "--filter", fault.lower(), "--variant", "all", status=1).stdout
        assert re.search(message, printed) and "5 passed, 1 failed" in printed, printed
    crashed = run(harness, "--filter", "crash", "--variant", "FAULT=7", status=None)
    assert crashed.returncode not in (0, 77) and "crash rows=3" in crashed.stdout
