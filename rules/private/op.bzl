"""`kiln_op`."""

load("@rules_cc//cc:find_cc_toolchain.bzl", "use_cc_toolchain")
load(":cc.bzl", "c_compiler")
load(":library.bzl", "KilnLibraryInfo")
load(":toolchains.bzl", "BINARIES_TYPE", "COMPILERS_TYPE", "run", "toolchain_file")

visibility("//rules")

# Whose headers each operator is compiled against.
_COMPILERS = {
    "jax": ["frameworks", "python"],
    "python": ["python"],
    "tensorflow": ["frameworks", "python"],
    "torch": [],
}

def _impl(ctx):
    library = ctx.attr.library[KilnLibraryInfo]
    out = ctx.actions.declare_directory(ctx.label.name)
    arguments = [library.bundle, "--framework", ctx.attr.framework, "--library", library.archive, "--header", library.header, "--out", out]
    compilers = toolchain_file(ctx, ["cc"] + _COMPILERS[ctx.attr.framework], c_compiler(ctx))
    inputs = [library.bundle, library.archive, library.header]
    run(ctx, "gen-op", arguments + (["--compressed"] if library.compressed else []), inputs, [out], "KilnOp", compilers)
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

kiln_op = rule(
    _impl,
    doc = "Builds a folder, for Python's import path, that holds the package LIBRARY_FRAMEWORK.",
    attrs = {
        "framework": attr.string(values = _COMPILERS.keys(), mandatory = True),
        "library": attr.label(providers = [KilnLibraryInfo], mandatory = True),
    },
    fragments = ["cpp"],
    toolchains = [BINARIES_TYPE, COMPILERS_TYPE] + use_cc_toolchain(mandatory = True),
)
