"""The `kiln` module extension, which says where the binaries and the vendor compilers come from."""

load("//rules/private:binaries_repository.bzl", "prebuilt_binaries", "source_binaries")
load("//rules/private:compiler_repository.bzl", "LOCAL_COMPILERS", "PINNED_COMPILERS", "local_compiler", "pinned_compiler")

_TOOLCHAINS = """\
load("{defs}", "kiln_binaries", "kiln_compilers")

kiln_binaries(name = "binaries", binaries = ["@kiln_binaries"])

kiln_compilers(name = "compilers", compilers = {compilers})

toolchain(name = "binaries_toolchain", toolchain = ":binaries", toolchain_type = "{binaries_type}")

toolchain(name = "compilers_toolchain", toolchain = ":compilers", toolchain_type = "{compilers_type}")
"""

def _toolchains_impl(ctx):
    ctx.file("BUILD.bazel", _TOOLCHAINS.format(
        defs = Label(":defs.bzl"),
        binaries_type = Label(":binaries_toolchain_type"),
        compilers_type = Label(":compilers_toolchain_type"),
        compilers = ["@kiln_" + key for key in ctx.attr.keys],
    ))

_toolchains = repository_rule(_toolchains_impl, attrs = {"keys": attr.string_list()})

def _root_tag(ctx, name):
    """Only the root module chooses tools, since all modules share them."""
    tags = [tag for module in ctx.modules if module.is_root for tag in getattr(module.tags, name)]
    if len(tags) > 1:
        fail("kiln.%s is given %d times; merge them into one" % (name, len(tags)))
    return tags[0] if tags else None

def _check_keys(attribute, keys, known):
    for key in keys:
        if key not in known:
            fail("kiln.compilers: `%s` has no '%s'; use any of: %s" % (attribute, key, ", ".join(known)))

def _kiln_impl(ctx):
    binaries = _root_tag(ctx, "binaries")
    if binaries and binaries.prebuilt:
        prebuilt_binaries(name = "kiln_binaries", folder = binaries.prebuilt)
    else:
        source_binaries(name = "kiln_binaries", rust = binaries.rust if binaries else "")

    compilers = _root_tag(ctx, "compilers")
    local = compilers.local if compilers else {}
    pinned = [key for key in (compilers.pinned if compilers else PINNED_COMPILERS) if key not in local]
    _check_keys("local", local, LOCAL_COMPILERS)
    _check_keys("pinned", pinned, PINNED_COMPILERS)
    python = _root_tag(ctx, "python_archive")
    for key in pinned:
        pinned_compiler(
            name = "kiln_" + key,
            key = key,
            python_urls = python.urls if python else [],
            python_sha256 = python.sha256 if python else "",
        )
    for key, path in local.items():
        local_compiler(name = "kiln_" + key, key = key, path = path)

    _toolchains(name = "kiln_toolchains", keys = pinned + local.keys())
    return ctx.extension_metadata(reproducible = True)

kiln = module_extension(
    _kiln_impl,
    doc = "With no tags, builds the binaries from source, and fetches the pinned Triton and CUDA.",
    tag_classes = {
        "binaries": tag_class(attrs = {
            "prebuilt": attr.string(doc = "A folder that holds the binaries, so that they are not built."),
            "rust": attr.string(doc = "A Rust sysroot to build them with, in place of the pinned one."),
        }),
        "compilers": tag_class(attrs = {
            "pinned": attr.string_list(doc = "The compilers to fetch.", default = PINNED_COMPILERS),
            "local": attr.string_dict(doc = "Installed compilers, as in a toolchain file. They replace pinned ones."),
        }),
        "python_archive": tag_class(
            doc = "A mirror of, or another, relocatable Python 3.11 with pip, under `python/` in the archive.",
            attrs = {
                "urls": attr.string_list(mandatory = True),
                "sha256": attr.string(mandatory = True),
            },
        ),
    },
)
