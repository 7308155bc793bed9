"""Whatever a compiler, wrapper script or Python worker opens, probes or lists is a dependency."""

import os
import random
import shutil
from pathlib import Path

import pytest

from dependencies.helpers import (
    build_and_compare,
    wait_for_file_clock,
    write_compiler_wrapper,
    write_cpu_project,
)
from support import contents, list_started_programs, run, write

TRITON_MANIFEST = """
    name: demo
    targets: [sm_80]
    kernels: {fill: {source: fill.py, args: {out: i32*}, grid: [1]}}
"""
TRITON_SOURCE = """
import importlib.util, os, pathlib, triton, triton.language as tl
spec = importlib.util.spec_from_file_location("config", "config.py")
config = importlib.util.module_from_spec(spec)
spec.loader.exec_module(config)
VALUE = tl.constexpr(hash((
    config.VALUE,
    os.access("override", os.F_OK),
    os.access("script", os.X_OK),
    os.path.getsize("sized"),
    len(os.listdir("listed")),
    len(os.readlink("dangling")),
    int(pathlib.Path("current/value").resolve().read_text()),
    int(open("updatable", "r+").read()),
    int(os.read(os.open("value", os.O_RDONLY, dir_fd=os.open("opened", os.O_RDONLY)), 9)),
)) % 2**30)

@triton.jit
def fill(out):
    tl.store(out, VALUE)
"""


def relink(link, target):
    Path(link).unlink(missing_ok=True)
    os.symlink(target, link)


def test_every_way_in_which_python_accesses_a_path():
    write(".", {"kernels.yaml": TRITON_MANIFEST, "fill.py": TRITON_SOURCE})
    write(".", {"config.py": "VALUE = 1", "script": "", "sized": "a", "listed/a": ""})
    write(".", {"updatable": "1", "one/value": "1", "two/value": "2"})
    for link in ["dangling", "current", "opened"]:
        relink(link, "x" if link == "dangling" else "one")
    edits = {
        "the first build": lambda: None,
        "a module that importlib loads": lambda: write(".", {"config.py": "VALUE = 2"}),
        "a probed path": lambda: write(".", {"override": ""}),
        "a permission": lambda: Path("script").chmod(0o755),
        "a size": lambda: write(".", {"sized": "ab"}),
        "a listing": lambda: write(".", {"listed/b": ""}),
        "a link's text": lambda: relink("dangling", "xy"),
        "a resolved link": lambda: relink("current", "two"),
        "a file opened for update": lambda: write(".", {"updatable": "2"}),
        "a link to an opened directory": lambda: relink("opened", "two"),
    }
    arguments = ["build", "kernels.yaml", "--out", "out", "--cache", "cache"]
    earlier_images = []
    for name, edit in edits.items():
        edit()
        wait_for_file_clock()
        run("kiln", *arguments)
        assert contents("out/bundle/images") not in earlier_images, name
        earlier_images.append(contents("out/bundle/images"))
    write(".", {"unrelated.py": ""})
    assert list_started_programs("kiln", *arguments) == []
    assert build_and_compare() == earlier_images[-1]


def test_a_file_that_incbin_names_through_a_macro():
    write_cpu_project()
    header = r"""
        #define EMBED(name, file) asm(".section .rodata\n" #name ": .incbin \"" file "\"\n.text")
        EMBED(blob, "weights.bin");
        extern const char blob[];
        #define FACTOR blob[0]
    """
    write(".", {"factor.h": header, "weights.bin": "2"})
    before = build_and_compare()
    write(".", {"weights.bin": "3"})
    assert build_and_compare() != before


@pytest.mark.parametrize(
    "command",
    [
        "cat DIRECTORY/flags",
        'cd DIRECTORY && cat "$(pwd -P)/flags"',
        'ln -s DIRECTORY/flags "$TMPDIR/link" && cat "$TMPDIR/link"',
    ],
)
def test_a_file_that_a_wrapper_script_reads(tmp_path, command):
    write_cpu_project()
    command = command.replace("DIRECTORY", str(tmp_path))
    env = write_compiler_wrapper(f'#!/bin/sh\nexec $CC $({command}) "$@"\n')
    write(".", {"factor.h": "", "flags": "-DFACTOR=2"})
    before = build_and_compare(env=env)
    write(".", {"flags": "-DFACTOR=3"})
    assert build_and_compare(env=env) != before


def test_the_interpreter_of_a_wrapper_script(tmp_path):
    write_cpu_project()
    write(".", {"factor.h": ""})
    env = write_compiler_wrapper(f"#!{tmp_path}/interpreter\n")
    images = []
    for factor in [2, 3]:
        program = f"""
            #include <unistd.h>
            int main(int count, char** words) {{
              words[0] = "/usr/bin/cc";
              words[1] = "-DFACTOR={factor}";
              return execv(words[0], words);
            }}
        """
        write(".", {"interpreter.c": program})
        run("cc", "interpreter.c", "-o", "interpreter")
        images.append(build_and_compare(env=env))
    assert images[0] != images[1]


@pytest.mark.parametrize("path", ["$(pwd -P)/flags", "$(realpath ..)/flags", "FIRST/flags"])
def test_a_checkout_never_takes_the_result_of_another_with_other_files(tmp_path, path):
    path = path.replace("FIRST", f"{tmp_path}/first/kernels")
    env = write_compiler_wrapper(f'#!/bin/sh\nexec $CC $(cat "{path}" 2>/dev/null) "$@"\n')
    write_cpu_project("first/kernels")
    write("first", {"kernels/factor.h": "", "kernels/flags": "-DFACTOR=2", "flags": "-DFACTOR=2"})
    before = build_and_compare("first/kernels", env=env)
    shutil.copytree("first", "second")
    edited = "first" if "first" in path else "second"
    write(edited, {"kernels/flags": "-DFACTOR=3", "flags": "-DFACTOR=3"})
    assert build_and_compare("second/kernels", env=env) != before


def test_a_header_that_is_deleted_during_the_build(tmp_path):
    write_cpu_project()
    header = '#if __has_include("extra.h")\n#define FACTOR 3\n#else\n#define FACTOR 2\n#endif\n'
    write(".", {"factor.h": header, "extra.h": ""})
    script = f'#!/bin/sh\n$CC "$@" || exit\nrm -f {tmp_path}/extra.h\n'
    env = write_compiler_wrapper(script)
    wait_for_file_clock()
    run("kiln", "build", "kernels.yaml", "--out", "cached", "--cache", "cache", env=env)
    with_header = contents("cached/bundle/images")
    assert build_and_compare(env=env) != with_header


def test_random_edits_of_a_header_tree():
    generator, directories, names = random.Random(7), [".", "a", "b", "b/c"], ["p.h", "q.h", "r.h"]
    write_cpu_project()
    with open("kernels.yaml", "a") as manifest:
        manifest.write("    includes: [a, b]\n")
    probes = [f'#if __has_include("{name}")\n#include "{name}"\n#endif\n' for name in names]
    probes.append("#if __has_include(<c/p.h>)\n#include <c/p.h>\n#endif\n")
    write(
        ".", {"factor.h": f"static const int factor = 1\n{''.join(probes)};\n#define FACTOR factor"}
    )
    write(".", {"a/empty": "", "b/c/empty": ""})
    distinct_images = set()
    for step in range(16):
        path = Path(generator.choice(directories), generator.choice(names))
        path.unlink(missing_ok=True)
        if (choice := generator.random()) < 0.2:
            os.symlink(Path(generator.choice(directories), "target").absolute(), path)
        elif choice < 0.8:
            path.write_text(f"+ {2**step}\n")
        write(generator.choice(directories), {"target": f"+ {3**step}\n"})
        wait_for_file_clock()
        run("compile-kernel", "kernels.yaml", "--out", "cached", "--cache", "cache")
        run("compile-kernel", "kernels.yaml", "--out", "uncached")
        assert contents("cached") == contents("uncached"), step
        distinct_images.update(contents("cached/images"))
    assert len(distinct_images) > 5
