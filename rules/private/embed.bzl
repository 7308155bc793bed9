"""`kiln_embed`."""

load("@rules_cc//cc:find_cc_toolchain.bzl", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":cc.bzl", "ARCH_ATTRS", "cc_arguments", "object_outputs", "target_arch")
load(":toolchains.bzl", "BINARIES_TYPE", "each", "run")

visibility("//rules")

def _impl(ctx):
    # A symbol names neither a repository nor a configuration.
    roots = {"/".join([part for part in [file.root.path, file.owner.workspace_root] if part]): None for file in ctx.files.srcs}
    out = ctx.actions.declare_file(ctx.label.name + ".kiln/files.o")
    options = ["--out", out, "--arch", target_arch(ctx), "--align", str(ctx.attr.align)]
    options += each("--strip-prefix", [root for root in roots if root])
    run(ctx, "bin2obj", options + ctx.files.srcs, ctx.files.srcs, [out], "KilnEmbed")

    linking_context, _ = cc_common.create_linking_context_from_compilation_outputs(
        name = ctx.label.name,
        compilation_outputs = object_outputs(out),
        disallow_dynamic_library = True,
        **cc_arguments(ctx)
    )
    return [DefaultInfo(files = depset([out])), CcInfo(linking_context = linking_context)]

kiln_embed = rule(
    _impl,
    doc = "Links files into a program: `pkg/a.bin` becomes `_binary_pkg_a_bin_start`, `_end` and `_size`.",
    attrs = ARCH_ATTRS | {
        "align": attr.int(doc = "Each file starts at a multiple of this.", default = 16),
        "srcs": attr.label_list(allow_files = True, allow_empty = False, mandatory = True),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = [BINARIES_TYPE] + use_cc_toolchain(mandatory = True),
)
