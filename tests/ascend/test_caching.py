import os
from pathlib import Path

from ascend.helpers import (
    CHIP,
    HOST,
    SOURCES,
    device,
    link,
    load,
    project,
    take_compiles,
    tiling_seen,
    wrapped_toolkit,
)
from support import run, write


def test_two_folders_give_the_same_bytes_with_no_path_in_them(tmp_path):
    names_itself = '#include "below/name.h"\nconst char* NAME(source) = __FILE__;\n'
    for folder, jobs in [("one", 1), ("deep/é two", 4)]:
        project(folder, host=names_itself + HOST, kernel=names_itself + device())
        for side in ["host", "device"]:
            header = f"#define NAME(x) {side}_##x\nconst char* NAME(header) = __FILE__;\n"
            write(folder, {f"{side}/below/name.h": header, "tmp/x": ""})
        link(
            *["--work-dir", tmp_path / folder, "--graph-name", "k", *CHIP, "--jobs", jobs],
            *["--compile-options=-g", "--device-options=-g", "--sums", f"{folder}/SUMS"],
            out=f"{folder}/k.so",
            env={"TMPDIR": tmp_path / folder / "tmp", "CPATH": "/nowhere"},
        )
        assert os.listdir(f"{folder}/tmp") == ["x"]
    library = Path("one/k.so").read_bytes()
    assert library == Path("deep/é two/k.so").read_bytes()
    assert b"device/k_op_kernel.cpp" in library
    assert bytes(tmp_path) not in library
    assert run("sha256sum", "-c", "SUMS", cwd="one").stdout == "k.so: OK\n"


def test_only_what_changed_is_compiled_again():
    optional = '#if __has_include("late.h")\n#include "late.h"\n#endif\n'
    project(kernel='#include "extra.h"\n' + optional + device(seen="t.block_dim + EXTRA"))
    write(".", {"inc/extra.h": "#define EXTRA 1\n", "tuned": "1\n0\n"})
    toolchain = wrapped_toolkit()

    def build():
        flags = ["--include", "inc", "--config-file", "tuned", "--cache", "cache"]
        link(*SOURCES, *CHIP, *flags, toolchain=toolchain)
        return [line.split()[-1].split("/")[0] for line in take_compiles()], tiling_seen()

    assert build() == (["device", "device", "host"], 2041)
    fresh = Path("k.so").read_bytes()
    assert build() == ([], 2041)
    assert Path("k.so").read_bytes() == fresh

    write(".", {"inc/extra.h": "#define EXTRA 2\n"})
    assert build() == (["device", "device"], 2042)
    write(".", {"device/extra.h": "#define EXTRA 3\n"})
    assert build() == (["device", "device"], 2043)
    write(".", {"tuned": "1\n100\n"})
    assert build() == (["device"], 2143)
    write(".", {"inc/late.h": "#undef EXTRA\n#define EXTRA 4\n"})
    assert build() == (["device", "device"], 2144)
    wrapped_toolkit("# a new release")
    assert build() == (["device", "device", "host"], 2144)


def test_host_and_device_compile_at_the_same_time(tmp_path):
    wait_for_both = f'while [ "$(wc -l <"{tmp_path}/calls")" -lt 2 ]; do sleep 0.05; done'
    project()
    link(*SOURCES, "--force-unknown", "-j2", toolchain=wrapped_toolkit(wait_for_both), timeout=120)
    assert len(take_compiles()) == 2


def test_a_library_that_shadows_another_is_linked():
    project(host='extern "C" int value();\nextern "C" int seen() { return value(); }\n')
    flags = ["--stage=host", "--cache=cache", "-Lfirst", "-Lsecond", "-lv"]
    Path("first").mkdir()
    for value, folder in enumerate(["second", "first"]):
        write(folder, {"v.c": f"int value(void) {{ return {value}; }}"})
        run("cc", "-c", "-fPIC", "v.c", cwd=folder)
        run("ar", "rc", "libv.a", "v.o", cwd=folder)
        link(*SOURCES, *flags)
        assert load().seen() == value
