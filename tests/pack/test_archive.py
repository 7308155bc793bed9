import os
from pathlib import Path

import pytest

from pack.helpers import FATAL, LINKERS
from support import contents, run, write

LONG = "a member with a name much longer than sixteen bytes, é.o"


def compile_functions(*objects, compiler=("cc",)):
    """Object n defines `fn`, which returns n."""
    for number, name in enumerate(objects):
        Path(name).parent.mkdir(exist_ok=True)
        source = f"int f{number}(void) {{ return {number}; }}"
        run(*compiler, "-c", "-xc", "-", "-o", name, input=source)


@pytest.mark.parametrize("linker", LINKERS)
def test_long_and_repeated_names_all_link_and_extract(linker):
    objects = ["a/k.o", "b/k.o", LONG, f"a/{LONG}"]
    compile_functions(*objects)
    run("archive", *objects, "--out", "libk.a")
    main = "int f0(), f1(), f2(), f3(); int main(void) { return f0() + f1() + f2() + f3(); }"
    write(".", {"main.c": main})
    run(*LINKERS[linker], *FATAL, "main.c", "-L.", "-lk", "-o", "program")
    run("./program", status=6)

    Path("extracted").mkdir()
    run("ar", "x", "../libk.a", cwd="extracted")
    names = ["k.o", "k.2.o", LONG, LONG.replace(".o", ".2.o")]
    expected = {name: Path(path).read_bytes() for name, path in zip(names, objects, strict=True)}
    assert contents("extracted") == expected


def test_members_and_index_are_those_that_ar_writes():
    compile_functions("k.o", LONG)
    write(".", {"more.c": "int common; __attribute__((weak)) int weak; static int own; int g();"})
    run("cc", "-fcommon", "-c", "more.c")
    objects = ["k.o", LONG, "more.o"]
    run("archive", *objects, "--out", "ours.a")
    run("ar", "rcsD", "theirs.a", *objects)
    for listing in [["ar", "tv"], ["nm", "--print-armap"]]:
        assert run(*listing, "ours.a").stdout == run(*listing, "theirs.a").stdout


def test_nothing_of_time_mode_folder_or_an_earlier_library_is_kept():
    compile_functions("k.o", "stale.o")
    run("archive", "k.o", "--out", "one.a")
    run("archive", "k.o", "stale.o", "--out", "two.a")
    os.utime("k.o", (5, 5))
    os.chmod("k.o", 0o400)
    run("archive", Path("k.o").absolute(), "--out", "two.a", "--sums", "SUMS")
    assert Path("one.a").read_bytes() == Path("two.a").read_bytes()
    assert run("sha256sum", "-c", "SUMS").stdout == "two.a: OK\n"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "cannot read bad.o"),
        (lambda: write(".", {"bad.o": "text"}), "bad.o: it is not an ELF object"),
        (lambda: write(".", {"bad.o": Path("k.o").read_bytes()[:200]}), "bad.o: the object is dam"),
        (lambda: run("ar", "rc", "bad.o", "k.o"), "bad.o: it is a library"),
        (lambda: run("cc", "-shared", "k.o", "-o", "bad.o"), "bad.o: it is already linked"),
        (lambda: compile_functions("bad.o", compiler=["gcc", "-flto"]), "-fno-lto"),
        (lambda: compile_functions("bad.o", compiler=["clang-19", "-flto"]), "-fno-lto"),
        (lambda: compile_functions("bad.o", compiler=["aarch64-linux-gnu-gcc"]), "is for Aarch64"),
    ],
)
def test_what_would_not_link_is_refused(make, message):
    compile_functions("k.o")
    make()
    assert message in run("archive", "k.o", "bad.o", "--out", "libk.a", status=1).stderr
    assert not Path("libk.a").exists()


@pytest.mark.parametrize("tool", ["archive", "bin2obj"])
def test_an_unchanged_output_keeps_its_time(tool):
    compile_functions("k.o")
    run(tool, "k.o", "--out", "result")
    os.utime("result", (5, 5))
    run(tool, "k.o", "--out", "result")
    assert os.stat("result").st_mtime == 5


def test_an_object_is_not_replaced_by_its_library():
    compile_functions("k.o")
    assert "also an input" in run("archive", "k.o", "--out", "./k.o", status=2).stderr
    assert Path("k.o").read_bytes().startswith(b"\x7fELF")
