"""The two toolchains, and how actions use them."""

load(":cc.bzl", "path_from")

visibility("//rules")

BINARIES = ["ascend-link", "bin2obj", "compile-kernel", "gen-harness", "gen-header", "gen-op", "kiln", "smoke-run"]
BINARIES_TYPE = Label("//rules:binaries_toolchain_type")
COMPILERS_TYPE = Label("//rules:compilers_toolchain_type")

_CompilerInfo = provider("One entry of a toolchain file.", fields = ["key", "path", "files"])

def _binaries_impl(ctx):
    binaries = {file.basename: file for file in ctx.files.binaries}
    missing = [name for name in BINARIES if name not in binaries]
    if missing:
        fail("`binaries` lacks " + ", ".join(missing))
    return [platform_common.ToolchainInfo(binaries = binaries)]

kiln_binaries = rule(
    _binaries_impl,
    doc = "A toolchain for `@kernelkiln//rules:binaries_toolchain_type`.",
    attrs = {"binaries": attr.label_list(doc = "Files with the binaries' own names.", allow_files = True, cfg = "exec")},
)

def _compiler_impl(ctx):
    package = [part for part in [ctx.label.workspace_root, ctx.label.package] if part]
    path = ctx.attr.path if ctx.attr.path.startswith("/") else "/".join(package + [ctx.attr.path])
    return [_CompilerInfo(key = ctx.attr.key, path = path, files = depset(ctx.files.files))]

kiln_compiler = rule(
    _compiler_impl,
    doc = "One vendor compiler, for `kiln_compilers`.",
    attrs = {
        "files": attr.label_list(doc = "Everything that it reads.", allow_files = True),
        "key": attr.string(doc = "Its key in a toolchain file, such as `cuda`.", mandatory = True),
        "path": attr.string(doc = "That key's value: absolute, or relative to this package.", mandatory = True),
    },
)

def _compilers_impl(ctx):
    compilers = [target[_CompilerInfo] for target in ctx.attr.compilers]
    return [platform_common.ToolchainInfo(compilers = {compiler.key: compiler for compiler in compilers})]

kiln_compilers = rule(
    _compilers_impl,
    doc = "A toolchain for `@kernelkiln//rules:compilers_toolchain_type`.",
    attrs = {"compilers": attr.label_list(providers = [_CompilerInfo], cfg = "exec")},
)

def toolchain_file(ctx, keys, cc = None):
    """Writes a toolchain file.

    Args:
      ctx: Of a rule that uses COMPILERS_TYPE.
      keys: The compilers that the rule's actions may need.
      cc: From `c_compiler`, for a toolchain with no `cc` of its own.

    Returns:
      The `file`, and the `files` to declare with it.
    """
    compilers = {"cc": cc} if cc else {}
    compilers.update({key: value for key, value in ctx.toolchains[COMPILERS_TYPE].compilers.items() if key in keys})
    file = ctx.actions.declare_file(ctx.label.name + ".kiln/toolchain.yaml")
    ctx.actions.write(file, json.encode_indent({key: path_from(file, value.path) for key, value in compilers.items()}))
    return struct(file = file, files = depset([file], transitive = [value.files for value in compilers.values()]))

# Bazel counts an action as one core unless told otherwise.
_JOBS = 4

def _several_cores(_os, _input_count):
    return {"cpu": _JOBS}

def run(ctx, binary, arguments, inputs, outputs, mnemonic, compilers = None, parallel = False):
    """Registers an action that runs one of the binaries.

    Args:
      ctx: Of a rule that uses BINARIES_TYPE.
      binary: Its name.
      arguments: Strings and files. A folder stands for its path.
      inputs: A list of files.
      outputs: A list of files.
      mnemonic: The action's.
      compilers: From `toolchain_file`.
      parallel: Whether it takes `--jobs`.
    """
    args = ctx.actions.args().use_param_file("@%s").set_param_file_format("multiline")
    args.add_all(arguments, expand_directories = False)
    if compilers:
        args.add("--toolchain", compilers.file)
    if parallel:
        args.add("--jobs", _JOBS)
    ctx.actions.run(
        executable = ctx.toolchains[BINARIES_TYPE].binaries[binary],
        arguments = [args],
        inputs = depset(inputs, transitive = [compilers.files] if compilers else []),
        outputs = outputs,
        mnemonic = mnemonic,
        progress_message = "Running %s for %%{label}" % binary,
        resource_set = _several_cores if parallel else None,
        toolchain = BINARIES_TYPE,
    )

def each(flag, values):
    """Puts a flag before each value."""
    return [word for value in values for word in [flag, value]]
