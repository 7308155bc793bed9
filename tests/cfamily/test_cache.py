"""A cache hit equals a fresh build."""

import shutil
import time
from pathlib import Path

import pytest

from cfamily.helpers import COMPILERS, compile_here, project, toolchain_with
from support import contents, list_started_programs, run, tool_path, write

SOURCE = """
#include "value.h"
#define NAMED <named.h>
#include NAMED
#if __has_include(<optional.h>)
#include <optional.h>
#else
#define OPTIONAL 0
#endif
__global__ void k(float* x) { *x = VALUE + INNER + BY_MACRO + OPTIONAL; }
"""
HEADERS = {
    "first/outer.h": '#include "deep/inner.h"\n',
    "second/value.h": "#include <outer.h>\n#define VALUE 1\n",
    "second/deep/inner.h": "#define INNER 10\n",
    "second/named.h": "#define BY_MACRO 100\n",
}
EDITS = {
    "an edited header": {"second/deep/inner.h": "#define INNER 20\n"},
    "a header beside its includer": {"first/deep/inner.h": "#define INNER 30\n"},
    "a header beside the source": {"value.h": "#include <outer.h>\n#define VALUE 2\n"},
    "a header that a macro names": {"first/named.h": "#define BY_MACRO 200\n"},
    "a header that was only tested for": {"second/optional.h": "#define OPTIONAL 1000\n"},
}


def settle():
    """File clocks tick coarsely, so nothing that has only just been saved is cached."""
    time.sleep(0.03)


def cached_image(**options):
    settle()
    return compile_here("--cache", "cache", **options)[0]["image"]["sha256"]


def programs_started(**options):
    arguments = ["kernels.yaml", "--out", "bundle", "--cache", "cache"]
    return list_started_programs("compile-kernel", *arguments, **options)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_header_that_counts_or_could_count_is_watched(compiler):
    project(compiler, SOURCE, includes=["first", "second"])
    write(".", HEADERS)
    seen = [cached_image()]
    assert programs_started() == []
    for edit, files in EDITS.items():
        write(".", files)
        seen.append(cached_image())
        assert seen[-1] not in seen[:-1], edit
    compile_here("--depfile", "deps", out="fresh")
    assert contents("fresh") == contents("bundle")
    assert "first/deep/inner.h" in Path("deps").read_text()
    assert "second/deep/inner.h" not in Path("deps").read_text()


def test_another_checkout_hits():
    project("nvrtc", SOURCE, "one", includes=["first", "second"])
    write("one", HEADERS)
    cached_image(cwd="one")
    shutil.copytree("one", "two")
    settle()
    assert not run("compile-kernel", "kernels.yaml", "--out", "bundle", cwd="two").stderr
    shutil.copytree("two", ".", dirs_exist_ok=True)
    settle()
    assert programs_started() == []


def test_a_program_behind_the_driver_is_part_of_the_key(tmp_path):
    real = run(tool_path("cc"), "-print-prog-name=cc1").stdout.strip()

    def use(value):
        write("gcc", {"cc1": f'#!/bin/sh\nexec {real} -DVALUE={value} "$@"\n'})
        Path("gcc/cc1").chmod(0o755)

    write(".", {"cc": f'#!/bin/sh\nexec {tool_path("cc")} -B{tmp_path}/gcc/ "$@"\n'})
    Path("cc").chmod(0o755)
    project("c", "void k(float* x) { *x = VALUE; }")
    env = toolchain_with(cc=tmp_path / "cc")
    use(1)
    before = cached_image(env=env)
    assert programs_started(env=env) == []
    use(2)
    assert cached_image(env=env) != before


def test_a_library_that_the_flags_name_is_watched():
    project(
        "c",
        "int value(void);\nvoid k(float* x) { *x = (float)value(); }",
        flags=["-Lmy libs", "-lv"],
    )
    seen = set()
    for value in [1, 2]:
        write("my libs", {"v.c": f"int value(void) {{ return {value}; }}"})
        run("cc", "-c", "-fPIC", "v.c", cwd="my libs")
        run("ar", "rc", "libv.a", "v.o", cwd="my libs")
        seen.add(cached_image())
    assert len(seen) == 2


def test_files_that_assembly_includes_are_watched():
    project("c", '.include "body.inc"\n', source="k.s", flags=[], includes=["inc"])
    write("inc", {"body.inc": '.globl k\nk: ret\n.incbin "data.bin"\n'})
    seen = set()
    for data in [b"1", b"2"]:
        write("inc", {"data.bin": data})
        seen.add(cached_image())
    assert len(seen) == 2


def test_a_damaged_cache_is_only_a_miss():
    project("nvrtc", "__global__ void k(float* x) {}")
    before = cached_image()
    for entry in Path("cache").glob("*/*/*"):
        entry.write_bytes(entry.read_bytes()[:-3])
    assert cached_image() == before


def library(path, value):
    """An archive or a shared object that defines `value`."""
    write(".", {"v.c": f"int value(void) {{ return {value}; }}"})
    Path(path).parent.mkdir(exist_ok=True)
    run("cc", "-c", "-fPIC", "v.c")
    if path.endswith(".a"):
        run("ar", "rc", path, "v.o")
    else:
        run("cc", "-shared", f"-Wl,-soname,libv{value}.so", "v.o", "-o", path)


@pytest.mark.parametrize(
    "first", [["-Lfirst"], ["-L", "first"], ["-Wl,-L,first"], ["-Wl,--library-path=first"], ["@f"]]
)
def test_a_library_that_shadows_another_is_noticed(first):
    code = "int value(void);\nvoid k(float* x) { *x = (float)value(); }"
    project("c", code, flags=[*first, "-Wl,-Lsecond", "-lv"])
    write(".", {"f": "-L first\n"})
    seen = []
    for value, path in enumerate(["second/libv.a", "second/libv.so", "first/libv.a"]):
        library(path, value)
        seen.append(cached_image())
        assert seen[-1] not in seen[:-1], path
    assert programs_started() == []


def test_the_libraries_of_the_host_link_are_watched(tmp_path):
    folders = f'"-L{tmp_path}/my libs" -Wl,--undefined=value'
    write(".", {"cc": f'#!/bin/sh\nexec {tool_path("cc")} "$@" {folders} -lv\n'})
    Path("cc").chmod(0o755)
    project("nvrtc", "__global__ void k(float* x) {}")
    env = toolchain_with(cc=tmp_path / "cc")
    seen = []
    for value, name in enumerate(["libv.a", "libv.a", "libv.so"]):
        library(f"my libs/{name}", value)
        settle()
        run("kiln", "build", "kernels.yaml", "--out", "out", "--cache", "cache", env=env)
        seen.append(Path("out/lib/liblib.so").read_bytes())
        assert seen[-1] not in seen[:-1], value


def test_a_header_that_shadows_one_of_the_launchers_is_noticed(tmp_path):
    write(".", {"cc": f'#!/bin/sh\nexec {tool_path("cc")} -I{tmp_path}/local "$@"\n'})
    Path("cc").chmod(0o755)
    project("nvrtc", "__global__ void k(float* x) {}")
    command = ["kiln", "build", "kernels.yaml", "--out", "out", "--cache", "cache"]
    env = toolchain_with(cc=tmp_path / "cc")
    settle()
    run(*command, env=env)
    write("local", {"stdint.h": "#error shadowed\n"})
    message = run(*command, env=env, status=1).stderr
    assert "#error shadowed" in message
