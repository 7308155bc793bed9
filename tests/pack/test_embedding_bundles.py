import ctypes
import random
import re
from pathlib import Path

import pytest

from pack.helpers import (
    ARM_LINKERS,
    FATAL,
    LINKERS,
    QEMU,
    bundle,
    huge_bundle,
    image,
    read_back,
    reader_sources,
    write_index,
)
from support import run, write

PTX = b".version 8.0\n.target sm_80\n"
KERNELS = {"odd": [b"abc", b"", PTX], "other": [bytes(range(256)) * 9, b"abc"]}

each_linker = pytest.mark.parametrize("linker", LINKERS)
plain_and_compressed = pytest.mark.parametrize("flags", [[], ["--compress"]], ids=["plain", "zstd"])


def noise(seed, size):
    return random.Random(seed).randbytes(size)


def assert_reads_back(kernels, **how):
    for position, contents in enumerate(kernels.values()):
        assert [read_back(position, n, **how) for n in range(len(contents))] == contents


@each_linker
@plain_and_compressed
@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-shared"])
def test_images_link_safely_and_read_back_aligned_and_nul_ended(linker, flags, kind):
    bundle(KERNELS)
    run("bin2obj", "bundle", "--out", "images.o", *flags)
    run("archive", "images.o", "--out", "libimages.a")
    inputs = [*reader_sources("images.o"), "libimages.a", *["-lzstd"] * len(flags)]
    linked = "libimages.so" if kind == "-shared" else "program"
    run(*LINKERS[linker], *FATAL, "-fPIC", kind, *inputs, "-o", linked)
    if kind == "-shared":
        run("cc", f"./{linked}", "-o", "program")
    assert_reads_back(KERNELS)

    report = run("readelf", "-lSdW", "--dyn-syms", linked).stdout
    assert re.search(r"GNU_STACK .* RW +0", report)
    assert "TEXTREL" not in report
    assert "kiln_demo" not in report
    assert re.search(r"\.lrodata +PROGBITS .* A ", report)


@each_linker
def test_aarch64_objects_link_and_run(linker):
    bundle(KERNELS)
    run("bin2obj", "bundle", "--arch", "aarch64", "--out", "images.o")
    run("archive", "images.o", "--out", "libimages.a")
    run(*ARM_LINKERS[linker], *FATAL, *reader_sources("images.o"), "libimages.a", "-o", "program")
    assert_reads_back(KERNELS, program=[*QEMU, "./program"])


@each_linker
def test_a_compressed_aarch64_object_points_at_the_unpacker(linker):
    bundle(KERNELS)
    run("bin2obj", "bundle", "--arch", "aarch64", "--compress", "--out", "images.o")
    run(*ARM_LINKERS[linker], *FATAL, "-shared", "-nostdlib", "images.o", "-o", "lib.so")
    relocations = re.findall(r"(R_AARCH64\w+) +0+ (\w+)", run("readelf", "-rW", "lib.so").stdout)
    assert relocations == [("R_AARCH64_ABS64", "ZSTD_decompress")]


@each_linker
@plain_and_compressed
def test_only_the_called_kernel_survives_gc_sections(linker, flags):
    kernels = {f"k{n}": [noise(n, 500), noise(f"pair {n // 2}", 500)] for n in range(100)}
    bundle(kernels)
    run("bin2obj", "bundle", "--out", "images.o", *flags)
    inputs = [*reader_sources("images.o", ["k37"]), "images.o", "-lzstd"]
    run(*LINKERS[linker], *FATAL, "-Wl,--gc-sections", *inputs, "-o", "program")
    program = Path("program").read_bytes()
    kept = {content for contents in kernels.values() for content in contents if content in program}
    assert kept == set(kernels["k37"])
    assert_reads_back({"k37": kernels["k37"]})


def test_the_onnxruntime_format_exports_the_names_in_its_header():
    manifest = """
        name: ort
        targets: [sm_80]
        kernels:
          fill:
            source: k.cu
            compiler: nvrtc
            args: {out: i32*}
            constants: {VALUE: [1, 2]}
            block: [32]
            grid: [1]
    """
    write(".", {"k.yaml": manifest, "k.cu": "__global__ void fill(int* out) { *out = VALUE; }"})
    run("compile-kernel", "k.yaml", "--out", "bundle")
    run("gen-header", "bundle", "--format", "onnxruntime", "--out", ".")
    run("bin2obj", "bundle", "--format", "onnxruntime", "--out", "images.o")
    run("cc", *FATAL, "-shared", "images.o", "-o", "images.so")
    library = ctypes.CDLL(Path("images.so").absolute())
    names = re.findall(r'"(_binary_\w+)"', Path("ort.h").read_text())
    assert [(ctypes.c_char * 4).in_dll(library, name).raw for name in names] == [b"\x7fELF"] * 2
    run("bin2obj", "bundle", "--format=onnxruntime", "--compress", "--out=x.o", status=2)


def test_an_image_that_kernels_share_is_stored_once():
    shared = noise(1, 5000)
    bundle({"a": [shared], "b": [b"own", shared]})
    run("bin2obj", "bundle", "--out", "images.o")
    assert Path("images.o").read_bytes().count(shared) == 1


def test_frames_are_bounded_and_hold_related_images_together():
    common = noise(0, 30_000)
    contents = [common + noise(n, 100) for n in range(1, 41)] + [bytes(3_000_000)]
    bundle({"k": contents})
    run("bin2obj", "bundle", "--compress", "--out", "images.o")
    assert Path("images.o").stat().st_size < 7 * len(common)
    run("cc", *reader_sources("images.o"), "images.o", "-lzstd", "-o", "program")
    assert_reads_back({"k": contents})
    frame_sizes = [int(run("./program", 0, n, 0, "found").stdout) for n in range(40)]
    assert max(frame_sizes) <= 256 << 10


def test_a_frame_holds_one_target():
    variants = [
        image("bundle", noise(n, 1007), target=["sm_80", "sm_90a"][n % 2]) for n in range(6)
    ]
    write_index("bundle", {"k": variants})
    run("bin2obj", "bundle", "--compress", "--out", "images.o")
    run("cc", *reader_sources("images.o"), "images.o", "-lzstd", "-o", "program")
    assert {int(run("./program", 0, n, 0, "found").stdout) for n in range(6)} == {3 * 1008}


@plain_and_compressed
def test_bytes_do_not_depend_on_folder_or_job_count(flags):
    kernels = {f"k{n}": [noise(n, 300) * size for size in (1, 7, 30)] for n in range(12)}
    bundle(kernels, "one")
    bundle(kernels, "elsewhere/é two")
    run("bin2obj", "one", "--jobs", 1, "--out", "one.o", *flags)
    run("bin2obj", "elsewhere/é two/index.json", "--jobs", 7, "--out", "two.o", *flags)
    assert Path("one.o").read_bytes() == Path("two.o").read_bytes()


@plain_and_compressed
def test_a_damaged_image_is_refused_and_the_earlier_object_stays(flags):
    bundle({"k": [b"abc"]})
    (damaged,) = Path("bundle/images").iterdir()
    damaged.write_bytes(b"abd")
    write(".", {"out/images.o": "earlier"})
    error = run("bin2obj", "bundle", "--out", "out/images.o", *flags, status=1).stderr
    assert f"{damaged} does not match its hash" in error
    assert [path.read_text() for path in Path("out").iterdir()] == ["earlier"]


@pytest.mark.parametrize("size", [2, 4, 2**64 - 1])
@plain_and_compressed
def test_a_wrong_size_in_the_index_is_refused(flags, size):
    variant = image("bundle", b"abc")
    variant["image"]["size"] = size
    write_index("bundle", {"k": [variant]})
    assert "wrong size" in run("bin2obj", "bundle", "--out", "x.o", *flags, status=1).stderr


def test_a_cpu_image_for_another_architecture_is_refused():
    write(".", {"k.c": "void k(void) {}\n"})
    run("aarch64-linux-gnu-gcc", "-shared", "-nostdlib", "k.c", "-o", "k.so")
    bundle({"k": [Path("k.so").read_bytes()]}, kind="so", target="cpu")
    error = run("bin2obj", "bundle", "--arch", "x86_64", "--out", "k.o", status=1).stderr
    assert "compiled for aarch64, not x86_64" in error
    assert not Path("k.o").exists()
    run("bin2obj", "bundle", "--arch", "aarch64", "--out", "k.o")


@pytest.mark.parametrize(
    ("arch", "linkers", "emulator"),
    [("x86_64", LINKERS.values(), []), ("aarch64", [ARM_LINKERS["ld"]], QEMU)],
    ids=["x86_64", "aarch64"],
)
def test_2_4_gb_of_images_link_and_the_last_byte_reads_back(arch, linkers, emulator):
    huge_bundle("bundle")
    program = [*emulator, "./program"]
    try:
        run("bin2obj", "bundle", "--arch", arch, "--out", "images.o")
        sources = reader_sources("images.o")
        for linker in linkers:
            run(*linker, *FATAL, "-Wl,--build-id=none", *sources, "images.o", "-o", "program")
            assert read_back(0, 0, last=6, program=program) == b"first0"
            assert read_back(2, 0, last=6, program=program) == b"third0"
            Path("program").unlink()
    finally:
        for name in ["images.o", "program"]:
            Path(name).unlink(missing_ok=True)
