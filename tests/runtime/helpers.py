"""Builds libraries with the single-purpose tools, and runs C programs against them."""

import struct
import textwrap
from pathlib import Path

import drivers
from support import STRICT, run

HERE = Path(__file__).resolve().parent
KERNELS = HERE / "kernels"
SANITIZERS = {
    None: [],
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}


def i32(value):
    return struct.pack("<i", value)


def i64(value):
    return struct.pack("<q", value)


class Library:
    def __init__(self, manifest, folder, *options):
        self.folder = Path(folder).absolute()
        self.bundle = self.folder / "bundle"
        run("compile-kernel", manifest, "--out", self.bundle, *options)
        self.generate()

    def generate(self, *, tuning=None, compress=False):
        run("gen-header", self.bundle, "--out", self.folder, *(["--tuning", tuning] * bool(tuning)))
        self.images = self.folder / "images.o"
        run("bin2obj", self.bundle, "--out", self.images, *(["--compress"] * compress))
        (self.header,) = self.folder.glob("*.h")
        self.source = self.header.with_suffix(".c")
        self.needs = ["-lzstd"] * compress
        self.compiled = {}
        return self

    def inputs(self, sanitizer=None):
        """What a program links."""
        if sanitizer not in self.compiled:
            output = self.folder / f"{sanitizer}.o"
            flags = ["-std=c11", "-pedantic", *STRICT, "-fPIC", *SANITIZERS[sanitizer]]
            run("cc", *flags, "-c", self.source, "-o", output)
            self.compiled[sanitizer] = output
        return [self.compiled[sanitizer], self.images, *self.needs]

    def run(self, main, *, above="", driver=None, sanitizer="address", flags=(), leaks=False):
        """Runs `main`'s statements, and returns the lines that they print."""
        Path("main.c").write_text(
            f'#define _GNU_SOURCE\n#include "{self.header}"\n#include "{HERE}/check.h"\n'
            f"{textwrap.dedent(above)}\nint main(void) {{\n{textwrap.dedent(main)}\n}}\n"
        )
        inputs = ["main.c", *self.inputs(sanitizer), *flags, "-ldl", "-lpthread"]
        run("cc", *STRICT, *SANITIZERS[sanitizer], *inputs, "-o", "main")
        env = {"ASAN_OPTIONS": f"detect_leaks={int(leaks)}", **(driver.env if driver else {})}
        # ThreadSanitizer cannot place its shadow memory among widely randomized addresses.
        command = ["setarch", "-R", "./main"] if sanitizer == "thread" else ["./main"]
        return run(*command, env=env, timeout=120).stdout.splitlines()


class Machine:
    """Runs programs that call the GPU's driver themselves: a stand-in, or else the real one."""

    def __init__(self, library, driver, backend="cuda"):
        self.library, self.driver = library, driver
        linked = drivers.library(backend) if driver else "-l:libcuda.so.1"
        macros = [f"-DWITH_{backend.upper()}", f"-DREAL_DRIVER={int(not driver)}"]
        self.flags = [*macros, *drivers.header_flags(backend), linked]

    def run(self, main, *, sanitizer="address", **options):
        sanitizer = sanitizer if self.driver else None
        options.update(driver=self.driver, sanitizer=sanitizer, flags=self.flags)
        return self.library.run(main, **options)
