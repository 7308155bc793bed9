"""A toolchain file that is wrong says where, why and what to do."""

import pytest

from cfamily.helpers import compile_here, project, refusal
from support import tool_path, write

KERNEL = "__global__ void k(float* x) {}"


@pytest.mark.parametrize(
    ("compiler", "text", "cause"),
    [
        ("c", "", "needs `cc`"),
        ("c", "cc: gcc\n", "gcc does not exist"),
        ("c", "cc: /usr\n", "/usr is a folder"),
        ("c", "cc: tools.yaml\n", "cannot start"),
        ("c", "cx: /usr/bin/cc\n", "did you mean `cc`?"),
        ("c", "cc: [a, b]\n", "a path"),
        ("nvcc", "cc: /usr/bin/cc\n", "add a line such as `cuda: /usr/local/cuda`"),
        ("nvcc", "cc: /usr/bin/cc\ncuda: tools.yaml\n", "is a file"),
        ("nvcc", "cc: /usr/bin/cc\ncuda: .\n", "has no bin/nvcc"),
        ("nvrtc", "cuda: .\n", "has no lib/libnvrtc.so"),
        ("nvrtc", "cuda: broken\n", "cannot load"),
        ("hip", "rocm: /usr\n", "needs `clang`"),
    ],
)
@pytest.mark.parametrize("cache", [[], ["--cache", "cache"]])
def test_a_fault_is_explained(compiler, text, cause, cache):
    project(compiler, KERNEL)
    write(".", {"tools.yaml": text, "broken/lib/libnvrtc.so.13": "no library"})
    assert cause in refusal("--toolchain", "tools.yaml", *cache)


def test_a_folder_is_no_toolchain_file():
    project("c", KERNEL)
    assert "such as ./toolchain.yaml" in refusal("--toolchain", ".")


def test_paths_start_at_the_file_or_at_home(tmp_path):
    project("nvcc", KERNEL)
    text = "\ufeff# mine\r\ncuda: 'my cuda'\r\ncc: ~/cc\r\nclang: unused\r\n"
    write("tools é", {"tools.yaml": text.encode()})
    (tmp_path / "tools é/my cuda").symlink_to(tool_path("cuda"))
    (tmp_path / "cc").symlink_to(tool_path("cc"))
    assert compile_here("--toolchain", "tools é/tools.yaml", env={"HOME": tmp_path})


def test_a_killed_compiler_is_reported(tmp_path):
    project("c", KERNEL)
    write(".", {"tools.yaml": "cc: cc\n", "cc": "#!/bin/sh\nkill -9 $$\n"})
    (tmp_path / "cc").chmod(0o755)
    assert "cc was killed; if memory ran out" in refusal("--toolchain", "tools.yaml")
