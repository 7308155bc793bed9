"""Tuning and timing, on a kernel whose variants sleep for known, very different times."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

from smoke.helpers import array, build, compile_harness, manifest
from support import run, write

SOURCE = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>

    /* Variant 1 is quick for small sizes, 2 for large ones, and 0 and 3 never. */
    void bump(int* x, int n) {
      if (ID != (n < 100 ? 1 : 2)) usleep(30000);
      if (getenv("LAUNCH_LOG")) {
        FILE* log = fopen(getenv("LAUNCH_LOG"), "a");
        fprintf(log, "%d %d\\n", ID, x[0]);
        fclose(log);
      }
      for (int i = 0; i < n; i++) x[i]++;
    }
"""


def project(folder, limits=(5000, 5000, 5000, 9000), sizes=(8, 1000), **keys):
    write(folder, {"bump.c": SOURCE})
    kernel = {
        "source": "bump.c",
        "args": {"x": array("i32", "n"), "n": "i32"},
        "configs": [
            {"constants": {"ID": number}, "when": f"n <= {limit}"}
            for number, limit in enumerate(limits)
        ],
        "grid": [1],
        "tune_by": ["next_pow2(n)"],
        "tests": [{"n": n} for n in sizes],
    }
    return manifest({"bump": {**kernel, **keys}}, folder)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    run("smoke-run", build(project(folder), folder / "out"), "--tune", folder / "tuning.json")
    return folder


def picks(path):
    return json.loads(Path(path).read_text())["picks"]


def dispatched(out):
    """{n: the variant that the dispatcher takes}."""
    lines = run(compile_harness(out)).stdout.splitlines()
    words = [line.rstrip("]").split() for line in lines if line.startswith("bump")]
    return {int(line[1].removeprefix("n=")): line[-1] for line in words}


def test_the_file_names_each_buckets_winner_and_then_what_takes_other_calls(tuned):
    assert [(pick["bucket"], pick["variants"]) for pick in picks(tuned / "tuning.json")] == [
        ([8], ["cpu ID=1", "cpu ID=3"]),
        ([1024], ["cpu ID=2", "cpu ID=3"]),
    ]


def test_the_dispatcher_follows_the_file_and_pruning_narrows_nothing(tuned):
    path, tuning = project(".", sizes=(7, 200, 1024, 9000)), ["--tuning", tuned / "tuning.json"]
    out = build(path, "out", *tuning)
    assert dispatched(out) == {7: "ID=1", 200: "ID=0", 1024: "ID=2", 9000: "ID=3"}
    out = build(path, "small", *tuning, "--prune")
    assert dispatched(out) == {7: "ID=1", 200: "ID=1", 1024: "ID=2", 9000: "ID=3"}
    assert len(list(out.glob("bundle/images/*"))) == 3
    run("gen-header", out / "bundle", "--out", "again", *tuning)


def test_a_loser_stays_if_no_winner_takes_all_its_calls(tuned):
    path = project(".", limits=(9001, 5000, 5000, 9000), sizes=[9001])
    out = build(path, "out", "--tuning", tuned / "tuning.json", "--prune")
    assert dispatched(out) == {9001: "ID=0"}


def test_tuning_again_keeps_other_devices_and_files_merge(tuned):
    ours = picks(tuned / "tuning.json")
    theirs = {**ours[0], "device": 'Big "GPU"', "arch": "sm_80", "variants": ["sm_80 ID=1"]}
    stale = {**ours[0], "variants": ["cpu ID=99"]}
    write(".", {"other.json": json.dumps({"format": 1, "picks": [theirs]})})
    write(".", {"tuning.json": json.dumps({"format": 1, "picks": [ours[1], stale, theirs]})})
    run("smoke-run", tuned / "out", "--tune", "tuning.json", "--filter", "n=8")
    assert picks("tuning.json") == [theirs, *ours]

    run(
        "smoke-run", "--merge", tuned / "tuning.json", "--merge", "other.json", "--tune", "all.json"
    )
    assert Path("all.json").read_text() == Path("tuning.json").read_text()
    run("gen-header", tuned / "out/bundle", "--out", "header", "--tuning", "all.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ID=2", "ID=7", "no longer has the variant `cpu ID=7`"),
        ("next_pow2(n)", "n", "the `tune_by` of `bump` has changed"),
        ('"bump"', '"other"', "has no function `other`"),
        ('"format": 1', '"format": 2, "more": 0', "upgrade kernelkiln"),
        ("[1024]", "[8]", "this bucket is tuned twice"),
        ("[1024]", "[1024, 1]", "a number in `bucket` for each"),
        ("\n  ]\n}\n", "", "is not a usable tuning file"),
        ('"picks": [', '"picks": [\n<<<<<<< HEAD', "is not a usable tuning file"),
    ],
)
def test_a_stale_or_damaged_file_says_what_to_do(tuned, old, new, message):
    Path("bad.json").write_text((tuned / "tuning.json").read_text().replace(old, new))
    failed = run(
        "gen-header", tuned / "out/bundle", "--out", "out", "--tuning", "bad.json", status=1
    )
    assert all(part in failed.stderr for part in (message, "bad.json:", "smoke-run --tune"))
    assert not Path("out").exists()


def test_lines_for_a_function_that_is_gone_get_one_warning(tuned):
    text = (tuned / "tuning.json").read_text()
    write(".", {"tuning.json": text.replace('"bump"', '"old_name"', 1)})
    options = ["--tuning", "tuning.json", "--prune"]
    warned = run("kiln", "build", tuned / "kernels.yaml", "--out", "out", *options).stderr
    assert warned.count("has no function `old_name`") == 1


def test_a_file_as_windows_saves_it_works_and_a_foreign_file_is_left_alone(tuned):
    text = (tuned / "tuning.json").read_text()
    Path("saved.json").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    run("smoke-run", "--merge", "saved.json", "--tune", "clean.json")
    assert Path("clean.json").read_text() == text

    shutil.copy(tuned / "kernels.yaml", ".")
    run("smoke-run", tuned / "out", "--tune", "kernels.yaml", status=1)
    assert Path("kernels.yaml").read_text() == (tuned / "kernels.yaml").read_text()


def launches(*command):
    """The first element as each launch of variant 1 found it, after its checks."""
    Path("log").write_text("")
    done = run(*command, env={"LAUNCH_LOG": Path("log").absolute()})
    found = [int(line[2:]) for line in Path("log").read_text().splitlines() if line[0] == "1"]
    return [value - found[0] for value in found], done.stdout


def test_number_repeat_and_min_repeat_ms_are_honoured_with_restored_buffers():
    out = build(project(".", limits=(0, 100), sizes=[8]), "out")
    for command in (["smoke-run", out], [compile_harness(out)]):
        seen, printed = launches(*command, "--number", 3, "--repeat", 4)
        assert [value for value in seen[:-12] if value] == [] and seen[-12:] == [0, 1, 2] * 4
        assert "median" in printed
    out = build(project(".", limits=(0, 5000), sizes=[1000]), "out")
    for command in (["smoke-run", out, "--json", "times.json"], [compile_harness(out)]):
        seen, _ = launches(*command, "--repeat", 1, "--min-repeat-ms", 500)
        assert max(seen) >= 1
    [variant] = json.loads(Path("times.json").read_text())["cases"][0]["variants"]
    assert variant["number"] * variant["samples"][0] >= 0.4999


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.seen = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.seen.append((tag, dict(attributes)))


def test_timings_come_as_a_table_json_and_a_page_in_which_labels_stay_text():
    out = build(project(".", limits=(5000,) * 3, constants={"NOTE": "<script>&"}), "out")
    files = ["--json", "times.json", "--html", "times.html"]
    table = run("smoke-run", out, "--repeat", 3, *files).stdout.splitlines()
    assert "median" in table[1] and "1.00x" in table[2] and "ID=1" in table[2]
    assert ["ID=0" in line for line in table if "dispatched" in line] == [True, True]

    small, large = json.loads(Path("times.json").read_text())["cases"]
    assert (small["bytes"], large["bytes"]) == (32, 4000)
    assert "ID=2" in large["variants"][0]["variant"]
    assert all(len(variant["samples"]) == 3 for variant in large["variants"])

    tags = Tags(Path("times.html").read_text()).seen
    assert not any(tag == "script" or {"src", "href"} & set(keys) for tag, keys in tags)
    heights = [float(keys["cy"][:-1]) for tag, keys in tags if keys.get("r") == "3"]
    assert len(heights) == 6 and all(0 <= height <= 100 for height in heights)
