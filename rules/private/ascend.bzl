"""`ascend_library`."""

load(":toolchains.bzl", "BINARIES_TYPE", "COMPILERS_TYPE", "each", "run", "toolchain_file")

visibility("//rules")

def _impl(ctx):
    if "ascend" not in ctx.toolchains[COMPILERS_TYPE].compilers:
        fail("no Ascend toolkit is set; add kiln.compilers(local = {\"ascend\": \"/usr/local/Ascend/cann\"}) to MODULE.bazel")
    out = ctx.actions.declare_file(ctx.label.name + ".so")
    inputs = ctx.files.host + ctx.files.device + ctx.files.hdrs + ctx.files.config_file
    arguments = (
        ["--soc-version", ctx.attr.soc_version, "--out", out] +
        each("--host", ctx.files.host) +
        each("--device", ctx.files.device) +
        each("--config-file", ctx.files.config_file) +
        [ctx.expand_location(flag, ctx.attr.hdrs) for flag in ctx.attr.flags]
    )
    run(ctx, "ascend-link", arguments, inputs, [out], "AscendLink", toolchain_file(ctx, ["ascend"]), parallel = True)
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

ascend_library = rule(
    _impl,
    doc = "Compiles and links Ascend host and device code into NAME.so.",
    attrs = {
        "config_file": attr.label(doc = "A tuned tiling file.", allow_single_file = True),
        "device": attr.label(doc = "The kernel source.", allow_single_file = True),
        "flags": attr.string_list(doc = "More arguments for `ascend-link`; `$(execpath)` finds `hdrs`."),
        "hdrs": attr.label_list(doc = "Every other file that it reads.", allow_files = True),
        "host": attr.label_list(doc = "The tiling sources.", allow_files = True),
        "soc_version": attr.string(doc = "Such as `Ascend910B4`.", mandatory = True),
    },
    toolchains = [BINARIES_TYPE, COMPILERS_TYPE],
)
