"""bin2obj and archive, beside objcopy and ar; and --compress, beside NVIDIA's fatbinary."""

import os
import platform
import random
import resource
import subprocess
import time
from pathlib import Path

from measure import duration, row, side_by_side, speedup
from pack.helpers import FATAL, LINKERS, fatbinary_size, huge_bundle, read_back, reader_sources
from support import BIN, WORKLOAD, run

ELF = "elf64-littleaarch64" if platform.machine() == "aarch64" else "elf64-x86-64"
PRIVATE_MEMORY = 64 * 10**6


def remove(*patterns):
    for pattern in patterns:
        for path in Path().glob(pattern):
            path.unlink()


def ours(files, **options):
    subprocess.run([BIN / "bin2obj", *files, "--out", "ours.o"], check=True, **options)
    subprocess.run([BIN / "archive", "ours.o", "--out", "ours.a"], check=True, **options)


def binutils(files):
    for file in files:
        subprocess.run(["objcopy", "-I", "binary", "-O", ELF, file, f"{file}.o"], check=True)
    subprocess.run(["ar", "rcs", "theirs.a", *[f"{file}.o" for file in files]], check=True)


def compare(work, files, target, **options):
    times = side_by_side(
        lambda: ours(files, **options),
        lambda: binutils(files),
        rounds=3,
        before=lambda: remove("*.o", "*.a"),
    )
    speedup(f"`bin2obj` and `archive`, {work}", times[0], "objcopy and ar", times[1], target)
    remove("*.bin", "*.o", "*.a")


def many_files():
    files = [f"{number}.bin" for number in range(2000)]
    for file in files:
        Path(file).write_bytes(random.randbytes(20_000))
    compare("2,000 files of 20 kB", files, "30x")


def one_large_file():
    def limit_private_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (PRIVATE_MEMORY, PRIVATE_MEMORY))

    with open("large.bin", "wb") as file:
        file.writelines([random.randbytes(1 << 20)] * 1024)
        os.fsync(file)
    work = "one 1 GiB file, with private memory limited to 64 MB"
    compare(work, ["large.bin"], "2x", preexec_fn=limit_private_memory)


def beyond_2_gib():
    huge_bundle("huge")
    start = time.perf_counter()
    run("bin2obj", "huge", "--out", "huge.o")
    seconds = time.perf_counter() - start
    sources = reader_sources("huge.o")
    for linker in LINKERS.values():
        flags = [*FATAL, "-fPIC", "-shared", "-Wl,--build-id=none"]
        run(*linker, *flags, *sources, "huge.o", "-o", "huge.so")
        run("cc", "./huge.so", "-o", "program")
        assert read_back(2, 0, last=6) == b"third0"
        remove("huge.so")
    remove("huge.o")
    result = "links under GNU ld and lld, and reads back"
    row("`bin2obj`, 2.4 GB of images", duration(seconds), "", "", result, "the same")


def compressed_size(name, target):
    run("compile-kernel", WORKLOAD / f"{name}.yaml", "--out", name)
    run("bin2obj", name, "--compress", "--out", "small.o")
    size, theirs = Path("small.o").stat().st_size, fatbinary_size(Path(name))
    row(
        f"{name}.yaml, the object after `--compress`",
        f"{size / 1000:.1f} kB",
        "`fatbinary --compress-mode=size`",
        f"{theirs / 1000:.1f} kB",
        f"{theirs / size:.2f}x as small",
        target,
    )


def main(folder):
    many_files()
    one_large_file()
    beyond_2_gib()
    compressed_size("layers", "1.9x")
    compressed_size("pointwise", "none: a kernel's variants already share one cubin")
