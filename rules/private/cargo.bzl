"""Builds kernelkiln's binaries in one action.

rules_rust would ask every user of this module for a lock file of its own format.
"""

load("@rules_cc//cc:find_cc_toolchain.bzl", "use_cc_toolchain")
load(":cc.bzl", "c_compiler")
load(":toolchains.bzl", "BINARIES")

_BUILD = """\
set -euo pipefail
cargo=$PWD/$1 manifest=$2 crates=$3 cc=$4 out=$5
shift 5
[[ $cc == /* ]] || cc=$PWD/$cc
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf "$crates" -C "$work"
export CARGO_HOME=$work CARGO_TARGET_DIR=$work/target RUSTC=${cargo%/*}/rustc CC=$cc
export CARGO_ENCODED_RUSTFLAGS=-Clinker=$cc$'\\x1f'--remap-path-prefix=$work=/build
"$cargo" build --quiet --release --frozen --manifest-path "$manifest" \\
  --config "source.crates-io.replace-with='vendored'" --config "source.vendored.directory='$work/crates'"
for name; do cp "$work/target/release/$name" "$out"; done
"""

def _impl(ctx):
    binaries = [ctx.actions.declare_file("bin/" + name) for name in BINARIES]
    cc = c_compiler(ctx)
    arguments = [ctx.file.cargo.path, ctx.file._manifest.path, ctx.file.crates.path, cc.path, binaries[0].dirname]
    ctx.actions.run_shell(
        command = _BUILD,
        arguments = arguments + BINARIES,
        inputs = depset([ctx.file.cargo, ctx.file.crates] + ctx.files.rust + ctx.files._sources, transitive = [cc.files]),
        outputs = binaries,
        mnemonic = "KilnCargo",
        progress_message = "Building kernelkiln from source",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset(binaries))]

cargo_binaries = rule(
    _impl,
    attrs = {
        "cargo": attr.label(allow_single_file = True),
        "crates": attr.label(allow_single_file = True),
        "rust": attr.label_list(allow_files = True),
        "_manifest": attr.label(default = "//:Cargo.toml", allow_single_file = True),
        "_sources": attr.label(default = "//:cargo_sources"),
    },
    fragments = ["cpp"],
    toolchains = use_cc_toolchain(mandatory = True),
)
