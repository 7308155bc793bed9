"""Repositories whose target `kiln_binaries` is kernelkiln's binaries."""

load(":fetching.bzl", "execute", "host_triple", "user_path")
load(":toolchains.bzl", "BINARIES")

visibility("//rules")

_RUST_VERSION = "1.95.0"
_RUST_SHA256 = {
    "aarch64-unknown-linux-gnu": {
        "cargo": "7c070aeba9bbf12073646995a03f36c346bb5f541d0078ba6d9dc2a7adaaf6af",
        "rust-std": "3a21b271b1ff973b94d69b25e7a39992f9fbcae1ab6d9475844a23e6ad3908ac",
        "rustc": "0fe3689eeaed603e5ef24572d11597d3edadaefd2cb181674ad621260f2501d2",
    },
    "x86_64-unknown-linux-gnu": {
        "cargo": "e74edd2cf7d0f1f1383b4f00eb90c843750bc489e2ccf7214e6476678a907425",
        "rust-std": "047ea7098803d3500fa1072e9cee5392697e21525559e4458128a2bf874aa382",
        "rustc": "8426a3d170a5879f5682f5fbdd024a1779b3951e7baba685af2d6dc32a6dfc15",
    },
}

def _prebuilt_impl(ctx):
    folder = user_path(ctx, ctx.attr.folder, "kiln.binaries")
    for name in BINARIES:
        if not folder.get_child(name).exists:
            fail("kiln.binaries: %s has no %s; name the folder that holds all the binaries" % (folder, name))
        ctx.symlink(folder.get_child(name), name)
    ctx.file("BUILD.bazel", 'filegroup(name = "kiln_binaries", srcs = %s, visibility = ["//visibility:public"])\n' % BINARIES)

prebuilt_binaries = repository_rule(_prebuilt_impl, attrs = {"folder": attr.string()}, local = True)

_SOURCE_BUILD = """\
load("{cargo}", "cargo_binaries")

cargo_binaries(
    name = "kiln_binaries",
    cargo = "rust/bin/cargo",
    crates = "crates.tar",
    rust = ["rust/bin/rustc"] + glob(["rust/lib/*.so*", "rust/lib/rustlib/{triple}/**"]),
    visibility = ["//visibility:public"],
)
"""

def _source_impl(ctx):
    triple = host_triple(ctx)
    if ctx.attr.rust:
        ctx.symlink(user_path(ctx, ctx.attr.rust, "kiln.binaries"), "rust")
    else:
        for component, sha256 in _RUST_SHA256[triple].items():
            name = "-".join([component, _RUST_VERSION, triple])
            folder = name + "/" + ("rust-std-" + triple if component == "rust-std" else component)

            # By position, as the last parameter's name differs between versions of Bazel.
            ctx.download_and_extract("https://static.rust-lang.org/dist/%s.tar.xz" % name, "rust", sha256, "tar.xz", folder)

    # Cargo checks each crate against the hash in the lock file.
    ctx.watch(Label("//:Cargo.lock"))
    ctx.report_progress("Fetching crates")
    vendor = ["rust/bin/cargo", "vendor", "--locked", "--manifest-path", ctx.path(Label("//:Cargo.toml")), "crates"]
    execute(ctx, vendor, environment = {"RUSTC": str(ctx.path("rust/bin/rustc"))})

    # One file, since a crate's own BUILD files would hide its sources from a glob.
    same_everywhere = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"]
    execute(ctx, ["tar", "-cf", "crates.tar"] + same_everywhere + ["crates"])
    ctx.delete("crates")
    ctx.file("BUILD.bazel", _SOURCE_BUILD.format(cargo = Label(":cargo.bzl"), triple = triple))

source_binaries = repository_rule(_source_impl, attrs = {"rust": attr.string()})
