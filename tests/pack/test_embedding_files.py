import re
import resource
import signal
from pathlib import Path

import pytest

from pack.helpers import ARM_LINKERS, FATAL, LINKERS, QEMU, bundle
from support import run, write

FILES = {"three": b"abc", "empty": b"", "a/k.bin": b"first", "b/k.bin": b"second", "é x.ptx": b"p"}


def defined(obj):
    return sorted(line.split()[-1] for line in run("nm", "-g", obj).stdout.splitlines())


def write_printer(names, align):
    stems = ["_binary_" + re.sub(rb"\W", b"_", name.encode()).decode() for name in names]
    declarations = "".join(f"extern const char {s}_start[], {s}_end[];\n" for s in stems)
    calls = "".join(f"show({s}_start, {s}_end);\n" for s in stems)
    source = f"""
        #include <stdint.h>
        #include <stdio.h>
        {declarations}
        static void show(const char* start, const char* end) {{
          printf("%d %d %s\\n", (int)((uintptr_t)start % {align}), (int)(end - start), start);
        }}
        int main(void) {{ {calls} }}
    """
    write(".", {"main.c": source})


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize(("arch", "align"), [("x86_64", 16), ("x86_64", 4096), ("aarch64", 64)])
def test_files_read_back_aligned_and_followed_by_a_nul(linker, arch, align):
    write(".", FILES)
    run("bin2obj", *FILES, "--arch", arch, "--align", align, "--out", "data.o")
    write_printer(FILES, align)
    compiler, emulator = (ARM_LINKERS, QEMU) if arch == "aarch64" else (LINKERS, [])
    run(*compiler[linker], *FATAL, "main.c", "data.o", "-o", "program")
    printed = run(*emulator, "./program").stdout.splitlines()
    assert printed == [f"0 {len(content)} {content.decode()}" for content in FILES.values()]


@pytest.mark.parametrize("name", ["k.bin", "./a/k-2.bin", "é x.ptx"])
def test_symbols_are_named_as_objcopy_names_them(name):
    write(".", {name: b"abc"})
    run("bin2obj", name, "--out", "ours.o")
    run("objcopy", "-I", "binary", "-O", "elf64-x86-64", name, "theirs.o")
    assert defined("ours.o") == defined("theirs.o")
    assert re.search(r"0+3 A _binary_\w+_size", run("nm", "ours.o").stdout)


@pytest.mark.parametrize("linker", LINKERS)
def test_a_shared_library_exports_the_data_and_cannot_write_it(linker):
    main = """
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
          char* data = dlsym(dlopen("./libdata.so", RTLD_NOW), "_binary_three_start");
          fputs(data, stderr);
          *data = 0;
        }
    """
    write(".", {"three": b"abc", "main.c": main})
    run("bin2obj", "three", "--out", "data.o")
    run(*LINKERS[linker], *FATAL, "-shared", "data.o", "-o", "libdata.so")
    assert re.search(r"GNU_STACK .* RW +0", run("readelf", "-lW", "libdata.so").stdout)
    run("cc", "main.c", "-o", "program")
    assert run("./program", status=-signal.SIGSEGV).stderr == "abc"


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize(("arch", "feature"), [("x86_64", "IBT, SHSTK"), ("aarch64", "BTI, PAC")])
def test_control_flow_protection_survives_the_link(linker, arch, feature):
    write(".", {"three": b"abc", "f.c": "void f(void) {}\n"})
    run("bin2obj", "three", "--arch", arch, "--out", "data.o")
    compiler = [*LINKERS[linker], "-fcf-protection"]
    if arch == "aarch64":
        compiler = [*ARM_LINKERS[linker], "-mbranch-protection=standard"]
    run(*compiler, *FATAL, "-shared", "-nostdlib", "f.c", "data.o", "-o", "lib.so")
    assert feature in run("readelf", "-n", "lib.so").stdout


def test_more_sections_than_a_16_bit_index_counts():
    write(".", {"three": b"abc", "last": b"end"})
    names = [f"f{number}" for number in range(66_000)]
    for name in names:
        Path(name).symlink_to("three")
    write(".", {"inputs": "\n".join([*names, "last"])})
    run("bin2obj", "@inputs", "--out", "data.o")
    write_printer(["f0", "last"], 16)
    run(*LINKERS["lld"], *FATAL, "main.c", "data.o", "-o", "program")
    assert run("./program").stdout == "0 3 abc\n0 3 end\n"


def test_strip_prefix_keeps_the_folder_out_of_the_object(tmp_path):
    write(".", {"one/k.bin": b"abc", "two/deep/k.bin": b"abc"})
    run("bin2obj", tmp_path / "one/k.bin", "--strip-prefix", tmp_path / "one", "--out", "one.o")
    prefixes = [f"--strip-prefix={folder}" for folder in ["two", "./two/deep/", "two/deep/k"]]
    run("bin2obj", "two/deep/k.bin", *prefixes, "--out", "two.o")
    assert Path("one.o").read_bytes() == Path("two.o").read_bytes()
    assert "_binary_k_bin_start" in defined("one.o")


def test_a_file_that_is_merely_called_index_json_is_a_file():
    write(".", {"index.json": "{}"})
    run("bin2obj", "index.json", "--out", "data.o")
    assert "_binary_index_json_start" in defined("data.o")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["a-b", "a_b"], 1, "a-b and a_b would both be `_binary_a_b_start`"),
        (["a-b", "a-b"], 1, "a-b is listed twice"),
        (["a-b", "missing"], 1, "cannot read missing"),
        (["missing", "--compress"], 1, "cannot read missing"),
        (["folder"], 1, "folder is not a bundle"),
        (["damaged/index.json"], 1, "damaged/index.json is damaged"),
        (["/dev/stdin"], 1, "/dev/stdin is not a regular file"),
        (["a-b", "out.o"], 2, "out.o is also an input"),
        (["a-b", "bundle"], 2, "one kind at a time"),
        (["a-b", "--compress"], 2, "--compress needs a bundle"),
        (["a-b", "--align", "24"], 2, "power of two"),
        (["a-b", "--arch", "mips"], 2, "x86_64 or aarch64"),
    ],
)
def test_bad_input_is_named_and_the_earlier_object_stays(arguments, status, message):
    write(".", {"a-b": b"1", "a_b": b"2", "folder/x": b"", "out.o": b"earlier"})
    write(".", {"damaged/index.json": '{"format":1,"name":"k'})
    bundle({"k": [b"abc"]})
    done = run("bin2obj", *arguments, "--out", "out.o", status=status, input="piped")
    assert message in done.stderr
    assert Path("out.o").read_bytes() == b"earlier"


@pytest.mark.parametrize("tool", ["bin2obj", "archive"])
def test_running_out_of_room_leaves_the_earlier_output(tool):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    write(".", {"data": bytes(5000), "out/result": b"earlier"})
    run("bin2obj", "data", "--out", "data.o")
    done = run(tool, "data.o", "--out", "out/result", status=1, preexec_fn=limit_file_size)
    assert "cannot write out/result: File too large" in done.stderr
    assert [path.read_bytes() for path in Path("out").iterdir()] == [b"earlier"]
