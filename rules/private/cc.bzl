"""What the rules need from the user's C++ toolchain."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

visibility("private")

ARCH_ATTRS = {
    "_aarch64": attr.label(default = "@platforms//cpu:aarch64"),
    "_x86_64": attr.label(default = "@platforms//cpu:x86_64"),
}

def target_arch(ctx):
    """Names the target platform's CPU for `bin2obj --arch`.

    Args:
      ctx: Of a rule with ARCH_ATTRS.

    Returns:
      The name.
    """
    for name, cpu in [("aarch64", ctx.attr._aarch64), ("x86_64", ctx.attr._x86_64)]:
        if ctx.target_platform_has_constraint(cpu[platform_common.ConstraintValueInfo]):
            return name
    fail("the target platform's CPU is neither x86_64 nor aarch64; give it one of those constraints")

def cc_arguments(ctx):
    """The arguments that `cc_common`'s actions all take."""
    toolchain = find_cc_toolchain(ctx)
    return {
        "actions": ctx.actions,
        "cc_toolchain": toolchain,
        "feature_configuration": cc_common.configure_features(
            ctx = ctx,
            cc_toolchain = toolchain,
            requested_features = ctx.features,
            unsupported_features = ctx.disabled_features,
        ),
    }

def object_outputs(file):
    """Presents an object from `bin2obj`, which suits both PIC and other links, as compiled."""
    return cc_common.create_compilation_outputs(objects = depset([file]), pic_objects = depset([file]))

def path_from(file, path):
    """Respells a path from the execution root as one from the folder of `file`."""
    return path if path.startswith("/") else "../" * file.path.count("/") + path

def shell_quote(word):
    return "'%s'" % word.replace("'", "'\\''")

def c_compiler(ctx):
    """The toolchain's C compiler as one program.

    Only the flags that choose the target come along: the others would make a kernel's bytes depend
    on the compilation mode.

    Args:
      ctx: Of a rule that uses the C++ toolchain.

    Returns:
      Its `path` and its `files`.
    """
    cc = cc_arguments(ctx)
    toolchain, features = cc["cc_toolchain"], cc["feature_configuration"]
    path = cc_common.get_tool_for_action(feature_configuration = features, action_name = ACTION_NAMES.c_compile)
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = ACTION_NAMES.c_compile,
        variables = cc_common.create_compile_variables(feature_configuration = features, cc_toolchain = toolchain),
    )
    flags = [flag.split("=", 1) for flag in flags if flag.startswith(("--target=", "--sysroot="))]
    if not flags:
        return struct(path = path, files = toolchain.all_files)

    script = ctx.actions.declare_file(ctx.label.name + ".kiln/cc")
    words = [_from_script(script, path)] + [
        flag + "=" + (_from_script(script, value) if flag == "--sysroot" else shell_quote(value))
        for flag, value in flags
    ]
    ctx.actions.write(script, '#!/bin/sh\nexec %s "$@"\n' % " ".join(words), is_executable = True)
    return struct(path = script.path, files = depset([script], transitive = [toolchain.all_files]))

def _from_script(script, path):
    return ("" if path.startswith("/") else '"${0%/*}"/') + shell_quote(path_from(script, path))
