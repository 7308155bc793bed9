"""Repositories that each hold one vendor compiler, as a `kiln_compiler` of the repository's name."""

load(":fetching.bzl", "execute", "host_triple", "user_path")

visibility("//rules")

_PYTHON = "bin/python3.11"
_PYTHON_URL = "https://github.com/astral-sh/python-build-standalone/releases/download/20250808/cpython-3.11.13+20250808-%s-install_only.tar.gz"
_PYTHON_SHA256 = {
    "aarch64-unknown-linux-gnu": "bc57105f8a16acd57b71d926143c7f6ecf61729b40c8b4656f1b98bebd47c710",
    "x86_64-unknown-linux-gnu": "3ad988c702cbb017fef1208d47dea4138a2e85fd0f7f01ec5e1e335e597131b9",
}
_PINS = {
    "cuda": Label("//:src/toolchain/pins/cuda.txt"),
    "python": Label("//:src/toolchain/pins/python.txt"),
}

# The parts of an installed toolkit that compilation reads. The other keys name programs.
_TOOLKIT_PARTS = {
    "ascend": ["bin", "include", "lib64", "pkg_inc", "tools/bisheng_compiler"],
    "cuda": ["bin/nvcc", "bin/nvcc.profile", "bin/ptxas", "include", "lib", "lib64", "nvvm"],
    "rocm": ["amdgcn", "include/hip", "lib/aarch64-linux-gnu/amdgcn", "lib/x86_64-linux-gnu/amdgcn"],
}

PINNED_COMPILERS = sorted(_PINS)
LOCAL_COMPILERS = ["ascend", "cc", "clang", "cuda", "frameworks", "python", "rocm"]

_BUILD = """\
load("{defs}", "kiln_compiler")

kiln_compiler(
    name = "kiln_{key}",
    key = "{key}",
    path = {path},
    files = glob({include}, exclude = {exclude}, allow_empty = True),
    visibility = ["//visibility:public"],
)
"""

def _write_build(ctx, path, include, exclude):
    ctx.file("BUILD.bazel", _BUILD.format(
        defs = Label("//rules:defs.bzl"),
        key = ctx.attr.key,
        path = repr(str(path)),
        include = include,
        # Bazel 7 cannot name such files.
        exclude = exclude + ["**/* *"],
    ))

def _pinned_impl(ctx):
    triple = host_triple(ctx)
    ctx.download_and_extract(
        ctx.attr.python_urls or _PYTHON_URL % triple,
        sha256 = ctx.attr.python_sha256 or _PYTHON_SHA256[triple],
    )
    python = ctx.path("python/" + _PYTHON)
    packages = "python/lib/python3.11/site-packages" if ctx.attr.key == "python" else "wheels"
    pins = _PINS[ctx.attr.key]
    ctx.watch(pins)
    ctx.report_progress("Installing the wheels of " + pins.name)
    pip = ["install", "--require-hashes", "--no-deps", "--only-binary=:all:", "--no-compile", "--no-user"]
    execute(ctx, [python, "-I", "-m", "pip"] + pip + ["--target", "wheels", "-r", ctx.path(pins)], environment = {"PIP_REQUIRE_VIRTUALENV": "0"})
    if ctx.attr.key == "cuda":
        ctx.delete("python")
        parts = ["bin/**", "include/**", "nvvm/**", "lib/libnvrtc*.so*"]
        _write_build(ctx, "wheels/nvidia/cu13", ["wheels/nvidia/cu13/" + part for part in parts], ["**/*.alt.so*"])
        return

    # pip's scripts and records hold this folder's path, which must not reach a cache key.
    ctx.delete("wheels/bin")
    ctx.delete(packages)
    execute(ctx, ["mv", "wheels", packages])
    execute(ctx, ["env", "-i", "PYTHONHASHSEED=0", python, "-s", "-B", ctx.path(Label(":prepare_python.py")), "python/lib/python3.11"])
    parts = [_PYTHON, "include/python3.11/**", "lib/*.so*", "lib/python3.11/**"]
    _write_build(ctx, "python/" + _PYTHON, ["python/" + part for part in parts], ["**/*.dist-info/RECORD"])

pinned_compiler = repository_rule(
    _pinned_impl,
    doc = "Installs the wheels that `kiln toolchain install` does, in a form that can run on any worker.",
    attrs = {
        "key": attr.string(),
        "python_sha256": attr.string(),
        "python_urls": attr.string_list(),
    },
)

# A framework's headers change only with its version, so the files that state it stand for them.
_PYTHON_PARTS = {
    "frameworks": ["jaxlib/version.py", "tensorflow/include/tensorflow/core/public"],
    "python": ["numpy", "triton"],
}

_FIND_PARTS = """\
import os, sys
for folder in filter(None, sys.path):
    for part in sys.argv[1:]:
        print(os.path.join(folder, part))
"""

def _local_impl(ctx):
    key = ctx.attr.key
    path = user_path(ctx, ctx.attr.path, "kiln.compilers")
    parts = [path.get_child(part) for part in _TOOLKIT_PARTS[key]] if key in _TOOLKIT_PARTS else [path]
    if key in _PYTHON_PARTS:
        parts += [ctx.path(line) for line in execute(ctx, [path, "-I", "-c", _FIND_PARTS] + _PYTHON_PARTS[key]).splitlines()]
    for part in parts:
        # CUDA's other libraries are gigabytes that no kernel compiler reads.
        libraries = key == "cuda" and part.basename in ["lib", "lib64"] and part.exists
        for item in [file for file in part.readdir() if "nvrtc" in file.basename] if libraries else [part]:
            if item.exists:
                ctx.symlink(item, "files" + str(item).removeprefix(str(path.dirname)))
    _write_build(ctx, path, ["files/**"], ["**/__pycache__/**"])

local_compiler = repository_rule(
    _local_impl,
    doc = "Runs a compiler where it is installed. Its files are inputs, so that an upgrade rebuilds.",
    attrs = {"key": attr.string(), "path": attr.string()},
    local = True,
)
