"""Bundles of arbitrary bytes, and programs that read them back as the runtime does."""

import hashlib
import json
import re
from pathlib import Path

from support import STRICT, run, tool_path

LINKERS = {"ld": ["cc", "-fuse-ld=bfd"], "lld": ["clang-19", "-fuse-ld=lld"]}
ARM_LINKERS = {
    "ld": ["aarch64-linux-gnu-gcc"],
    "lld": ["clang-19", "--target=aarch64-linux-gnu", "-fuse-ld=lld"],
}
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
FATAL = [*STRICT, "-Wl,--fatal-warnings", "-Wl,-z,text"]
READER = Path(__file__).with_name("read_images.c")


def image(folder, content, kind="cubin", target="sm_90a", zeros_before=0):
    """Stores an image in a bundle's folder. The leading zeros take no room on disk."""
    digest = hashlib.sha256(bytes(zeros_before) + content).hexdigest()
    path = Path(folder, "images", f"{digest}.{kind}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.seek(zeros_before)
        file.write(content)
    return {
        "target": target,
        "image": {"sha256": digest, "kind": kind, "size": zeros_before + len(content)},
    }


def write_index(folder, kernels):
    """Finishes a bundle, given {kernel: [what `image` returned]}."""
    launch = {"grid": ["1"] * 3, "block": ["1"] * 3, "shared": "0", "entry": "k", "params": []}
    functions = [
        {
            "name": name,
            "kernel": name,
            "args": [],
            "variants": [
                {"label": str(order), "order": order, **launch, **variant}
                for order, variant in enumerate(variants)
            ],
        }
        for name, variants in kernels.items()
    ]
    tests = {"kernels": {}, "files": {}}
    index = {"format": 1, "name": "demo", "functions": functions, "tests": tests}
    Path(folder, "index.json").write_text(json.dumps(index))


def bundle(kernels, folder="bundle", **properties):
    """Writes a bundle, given {kernel: [each image's bytes]}."""
    images = {
        name: [image(folder, content, **properties) for content in contents]
        for name, contents in kernels.items()
    }
    write_index(folder, images)


def reader_sources(obj, kernels=None):
    """Sources of a program that prints the image with a given kernel position and number."""
    symbols = re.findall(r"HIDDEN +\d+ (\S+)", run("readelf", "-sW", obj).stdout)
    tables = {name.split("_images_")[1]: name for name in symbols if "_images_" in name}
    (unpacker,) = set(symbols) - set(tables.values())
    used = [tables[kernel] for kernel in kernels or tables]
    cases = "".join(f"if (n == {n}) return {name};\n" for n, name in enumerate(used))
    Path("tables.c").write_text(
        "#pragma GCC visibility push(hidden)\n"
        + "".join(f"extern const char {name}[];\n" for name in used)
        + f"extern void* const {unpacker};\n"
        + f"const void* table(int n) {{ {cases} return 0; }}\n"
        + f"void* unpacker(void) {{ return {unpacker}; }}\n"
    )
    return [READER, "tables.c"]


def read_back(kernel, number, *, program=("./program",), last=1 << 40):
    """The last bytes of an image, as the linked program finds them."""
    run(*program, kernel, number, last, "found")
    return Path("found").read_bytes()


def huge_bundle(folder):
    """2.4 GB in three kernels, the last of which starts beyond 2 GiB. Images end in their names."""
    megabytes = {"first": [270] * 4, "second": [270] * 4, "third": [240]}
    kernels = {
        name: [
            image(folder, f"{name}{number}".encode(), zeros_before=size * 10**6)
            for number, size in enumerate(sizes)
        ]
        for name, sizes in megabytes.items()
    }
    write_index(folder, kernels)


def fatbinary_size(bundle):
    """A fat binary holds one cubin for each architecture, so each variant has its own."""
    functions = json.loads((bundle / "index.json").read_text())["functions"]
    targets = {v["image"]["sha256"]: v["target"] for f in functions for v in f["variants"]}
    size = 0
    for digest, target in targets.items():
        image = f"--image3=kind=elf,sm={target[3:]},file={bundle}/images/{digest}.cubin"
        flags = ["--64", "--compress-all", "--compress-mode=size", "--create=one.fatbin"]
        run(tool_path("cuda") / "bin/fatbinary", *flags, image)
        size += Path("one.fatbin").stat().st_size
    return size
