"""The header and source as compilers and linkers see them."""

import json
import re
from pathlib import Path

import pytest

import drivers
from runtime.helpers import HERE, KERNELS, Library
from support import ROOT, STRICT, contents, run, tool_path, write

NOTHING = {"source": str(KERNELS / "cpu.c"), "entry": "nothing", "args": {}}


def manifest(name, kernels, targets=("cpu",)):
    text = json.dumps({"name": name, "targets": targets, "kernels": kernels})
    write(".", {f"{name}.yaml": text})
    return f"{name}.yaml"


def test_the_header_documents_each_function(gpu_library, cpu_library):
    header = re.sub(" +", " ", gpu_library.header.read_text() + cpu_library.header.read_text())
    for line in [
        "out i32[rows, cols], cleared, then written; strides [stride, 1]",
        "values i32[n], read; in host memory, copied to table",
        "by a struct of 24 bytes in host memory",
        "bias i32*, read; may be null",
        "must be aligned to 16 bytes",
        "Needs n != 13.",
        "Needs n <= 10, or n <= 20, or n <= 30.",
    ]:
        assert line in header


@pytest.mark.parametrize("language", [["cc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]])
def test_two_libraries_share_a_program_and_a_file(gpu_library, cpu_library, language):
    program = f"""
        #include "{gpu_library.header}"
        #include "{cpu_library.header}"
        #include "{gpu_library.header}"

        int main(void) {{
          int32_t visits = 0;
          kiln_status first = gpu_fill(kiln_cpu(), &visits, 1, 1);
          kiln_status second = host_visit(kiln_cpu(), &visits, 1, 1, 1);
          return kiln_status_code(first) != KILN_ERROR_TARGET || second != KILN_OK || visits != 1;
        }}
    """
    write(".", {"main.c": program})
    run(*language, *STRICT, "-pedantic", "-c", "main.c")
    run("cc", "main.o", *gpu_library.inputs(), *cpu_library.inputs(), "-ldl", "-lpthread")
    run("./a.out")


def test_the_source_is_clean_under_strict_compilers(gpu_library, cpu_library):
    flags = [*STRICT, "-pedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Wstrict-prototypes"]
    for source in (gpu_library.source, cpu_library.source):
        run("cc", *flags, "-O2", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=3", "-c", source)
        run(tool_path("clang"), *flags, "-fsyntax-only", source)
        run("aarch64-linux-gnu-gcc", *flags, "-fsyntax-only", source)


@pytest.mark.parametrize("target", ["sm_90a", "gfx90a"])
def test_each_feature_compiles_without_the_others(gpu_library, target):
    index = json.loads((gpu_library.bundle / "index.json").read_text())
    for function in index["functions"]:
        function["variants"] = [one for one in function["variants"] if one["target"] == target]
    for name in ["together", "count", "look_up", "scalars", "device_tma", "host_tma"]:
        kept = [one for one in index["functions"] if one["name"] == name and one["variants"]]
        write("part", {"index.json": json.dumps({**index, "functions": kept})})
        run("gen-header", "part", "--out", "out")
        run("cc", *STRICT, "-c", "out/gpu.c")
        assert "kiln_pool" not in Path("out/gpu.c").read_text().replace("kiln_pool_stop", "")


def test_only_the_librarys_own_names_are_exported(gpu_library):
    symbols = run("nm", "--defined-only", "--extern-only", gpu_library.inputs()[0]).stdout
    names = [line.split()[-1] for line in symbols.splitlines()]
    assert "gpu_fill" in names
    assert all(name.startswith("gpu_") for name in names)


def test_the_source_links_only_with_its_own_images(cpu_library):
    other = Library(KERNELS / "cpu.yaml", "out", "--kernel", "visit")
    done = run("cc", "-shared", other.inputs()[0], cpu_library.images, status=1)
    assert "kiln_host_" in done.stderr


def test_the_same_bundle_gives_the_same_source(cpu_library):
    run("gen-header", cpu_library.bundle, "--out", "again")
    paths = (cpu_library.header, cpu_library.source)
    assert contents("again") == {path.name: path.read_bytes() for path in paths}


def test_awkward_names_give_valid_c():
    names = "int queue class int_ errno workspace_size size kiln_args KILN_OK stdin PROT_READ call"
    kernel = {
        **NOTHING,
        "host_args": dict.fromkeys(names.split(), "i32"),
        "constants": {"A": ["", "a,b:c", '"??/"', "é"], "B": [True, None, -1, 1e-5]},
        "when": "int + queue + class + int_ == 10",
    }
    write(
        ".", {"kernel.c": "// A B\nvoid nothing(void) {\n#if defined A && defined B\n#endif\n}\n"}
    )
    kernels = {"int": {**kernel, "source": "kernel.c"}, "run": NOTHING, "kernel": NOTHING}
    library = Library(manifest("awkward", kernels), "out")
    (message,) = library.run("""
        OK(awkward_int(kiln_cpu(), 1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0));
        FAILS(NO_VARIANT, awkward_int(kiln_cpu(), 1, 2, 3, 5, 0, 0, 0, 0, 0, 0, 0, 0));
    """)
    assert message.count("needs") == 1
    assert message.endswith("but int + queue + class + int_ is 11")
    run("c++", "-xc++", *STRICT, "-fsyntax-only", library.header)


@pytest.mark.parametrize(
    ("name", "kernels", "named"),
    [
        ("lib", ["preload"], "preload"),
        ("lib", ["a", "a_workspace"], "a_workspace"),
        ("memfd", ["create"], "memfd_create"),
        ("static", ["assert"], "static_assert"),
        ("string", ["a"], "<string.h>"),
    ],
)
def test_names_that_cannot_work_are_refused(name, kernels, named):
    path = manifest(name, dict.fromkeys(kernels, NOTHING))
    done = run("compile-kernel", path, "--out", "bundle", status=None)
    if done.returncode == 0:
        done = run("gen-header", "bundle", "--out", "out", status=None)
    assert done.returncode == 1
    assert named in done.stderr
    assert not Path("out").exists()


def test_unused_kernels_drop_out():
    ptx = (KERNELS / "seven.ptx").read_text()
    write(".", {f"k{i}.ptx": f"{ptx}// image {i} ends\n" for i in range(100)})
    kernel = {"entry": "seven", "args": {"out": "i32*"}, "grid": [1], "block": [1]}
    kernels = {f"k{i}": {**kernel, "source": f"k{i}.ptx"} for i in range(100)}
    library = Library(manifest("many", kernels, ["sm_80"]), "out")
    main = "int main(void) { many_k42(kiln_cuda(0), 0); many_unload(); }"
    write(".", {"main.c": f'#include "out/many.h"\n{main}'})
    sections = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    run("cc", *sections, "main.c", library.source, library.images, "-ldl", "-lpthread")
    assert re.findall(rb"// image (\d+) ends", Path("a.out").read_bytes()) == [b"42"]


@pytest.mark.parametrize("backend", ["cuda", "hip"])
def test_the_driver_declarations_match_the_vendors_headers(backend):
    declared = ROOT / f"src/generate/c/runtime/{backend}_api.h"
    constants = re.findall(r"KILN_(\w+) = ", declared.read_text())
    assert constants
    write(".", {"constants.inc": "".join(f"CONSTANT({name})\n" for name in constants)})
    flags = [
        f"-DWITH_{backend.upper()}",
        f'-DDECLARED="{declared}"',
        *drivers.header_flags(backend),
    ]
    run("c++", "-std=c++17", *STRICT, "-I.", *flags, HERE / "declarations.cpp")
    assert run("./a.out").stdout == ""
