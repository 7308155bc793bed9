"""`kiln_library`."""

load("@rules_cc//cc:find_cc_toolchain.bzl", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":cc.bzl", "ARCH_ATTRS", "c_compiler", "cc_arguments", "object_outputs", "target_arch")
load(":toolchains.bzl", "BINARIES_TYPE", "COMPILERS_TYPE", "each", "run", "toolchain_file")

visibility("//rules")

KilnLibraryInfo = provider(
    "A built kernel library.",
    fields = {
        "archive": "The static library, position-independent where the toolchain builds that.",
        "bundle": "The bundle's folder.",
        "compressed": "Whether it needs zstd.",
        "header": "Its header.",
        "library_name": "The prefix of its functions.",
        "manifest": "Its manifest.",
        "shared_library": "The whole library as a shared object.",
        "srcs": "The files that the manifest names, imports or includes.",
    },
)

_TargetsInfo = provider("The value of the targets flag.", fields = ["targets"])

targets_flag = rule(
    lambda ctx: [_TargetsInfo(targets = ctx.build_setting_value)],
    build_setting = config.string_list(flag = True),
)

_SYSTEM_LIBRARIES = ["-ldl", "-lpthread"]

def _declare(ctx, path, folder = False):
    declare = ctx.actions.declare_directory if folder else ctx.actions.declare_file
    return declare("%s.kiln/%s" % (ctx.label.name, path))

def _compile(ctx, name):
    if ctx.attr.shards < 1:
        fail("`shards` is %d; use 1 or more" % ctx.attr.shards)
    if ctx.attr.prune and not ctx.file.tuning:
        fail("`prune` needs `tuning`")
    compilers = toolchain_file(ctx, ["cc", "clang", "cuda", "python", "rocm"], c_compiler(ctx))
    targets = ctx.attr.targets or ctx.attr._targets[_TargetsInfo].targets
    arguments = [ctx.file.manifest, "--name", name] + each("--target", targets) + ctx.attr.flags
    bundle = _declare(ctx, "bundle", folder = True)
    merged = ctx.attr.shards > 1 or ctx.attr.prune
    shards = [_declare(ctx, "shard%d" % i, folder = True) for i in range(ctx.attr.shards)] if merged else [bundle]
    for i, shard in enumerate(shards):
        selection = ["--shard", "%d/%d" % (i, len(shards)), "--out", shard]
        run(ctx, "compile-kernel", arguments + selection, [ctx.file.manifest] + ctx.files.srcs, [shard], "KilnCompile", compilers, parallel = True)
    if merged:
        tuning = ctx.files.tuning if ctx.attr.prune else []
        prune = ["--prune", "--tuning"] + tuning if tuning else []
        run(ctx, "kiln", ["merge"] + shards + ["--out", bundle] + prune, shards + tuning, [bundle], "KilnMerge")
    return bundle

def _impl(ctx):
    name = ctx.attr.library_name or ctx.label.name
    bundle = _compile(ctx, name)

    header, source = _declare(ctx, "include/%s.h" % name), _declare(ctx, "include/%s.c" % name)
    arguments = [bundle, "--out", header.dirname] + each("--tuning", ctx.files.tuning)
    run(ctx, "gen-header", arguments, [bundle] + ctx.files.tuning, [header, source], "KilnHeader")

    images = _declare(ctx, "images.o")
    arguments = [bundle, "--out", images, "--arch", target_arch(ctx)] + (["--compress"] if ctx.attr.compress else [])
    run(ctx, "bin2obj", arguments, [bundle], [images], "KilnEmbed", parallel = ctx.attr.compress)

    cc = cc_arguments(ctx)
    compilation_context, launchers = cc_common.compile(
        name = ctx.label.name,
        srcs = [source],
        public_hdrs = [header],
        includes = [header.dirname],
        user_compile_flags = ["-O2", "-ffunction-sections", "-fdata-sections"] + ctx.attr.copts,
        **cc
    )
    link = dict(
        cc,
        compilation_outputs = cc_common.merge_compilation_outputs(compilation_outputs = [launchers, object_outputs(images)]),
        linking_contexts = [ctx.attr._zstd[CcInfo].linking_context] if ctx.attr.compress else [],
        user_link_flags = _SYSTEM_LIBRARIES,
    )
    linking_context, static = cc_common.create_linking_context_from_compilation_outputs(
        name = ctx.label.name,
        disallow_dynamic_library = True,
        **link
    )
    linked = cc_common.link(name = "%s.kiln/%s" % (ctx.label.name, name), output_type = "dynamic_library", **link).library_to_link
    shared = linked.resolved_symlink_dynamic_library or linked.dynamic_library
    archive = static.library_to_link.pic_static_library or static.library_to_link.static_library
    return [
        DefaultInfo(files = depset([header, archive])),
        CcInfo(compilation_context = compilation_context, linking_context = linking_context),
        KilnLibraryInfo(
            archive = archive,
            bundle = bundle,
            compressed = ctx.attr.compress,
            header = header,
            library_name = name,
            manifest = ctx.file.manifest,
            shared_library = shared,
            srcs = ctx.files.srcs,
        ),
        OutputGroupInfo(bundle = [bundle], shared_library = [shared], sources = [header, source]),
    ]

kiln_library = rule(
    _impl,
    doc = "Compiles a manifest's kernels into a library that C and C++ targets depend on.",
    attrs = ARCH_ATTRS | {
        "compress": attr.bool(doc = "Whether to compress the images; users then link zstd."),
        "copts": attr.string_list(doc = "For compiling the generated C."),
        "flags": attr.string_list(doc = "More arguments for `compile-kernel`."),
        "library_name": attr.string(doc = "Names the header and prefixes the functions. The default is `name`."),
        "manifest": attr.label(allow_single_file = True, mandatory = True),
        "prune": attr.bool(doc = "Whether to drop the variants that never win in `tuning`."),
        "shards": attr.int(doc = "How many actions share the compilation.", default = 1),
        "srcs": attr.label_list(doc = "Every file that the manifest names, imports or includes.", allow_files = True),
        "targets": attr.string_list(doc = "Replaces the manifest's, and those of the `targets` flag."),
        "tuning": attr.label(doc = "A file from `smoke-run --tune`.", allow_single_file = True),
        "_targets": attr.label(default = "//rules:targets"),
        "_zstd": attr.label(default = "//rules:zstd", providers = [CcInfo]),
    },
    fragments = ["cpp"],
    provides = [CcInfo, KilnLibraryInfo],
    toolchains = [BINARIES_TYPE, COMPILERS_TYPE] + use_cc_toolchain(mandatory = True),
)
