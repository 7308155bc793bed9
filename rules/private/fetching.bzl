"""What the repository rules share."""

visibility("private")

def host_triple(ctx):
    """How Rust's and Python's downloads name this machine."""
    arch = {"aarch64": "aarch64", "amd64": "x86_64", "x86_64": "x86_64"}.get(ctx.os.arch)
    return "%s-unknown-linux-gnu" % arch if arch and ctx.os.name == "linux" else fail(
        "kernelkiln runs on Linux, on x86_64 and aarch64; this is %s on %s" % (ctx.os.name, ctx.os.arch),
    )

def user_path(ctx, path, setting):
    """Finds a path from MODULE.bazel, which may be relative to that file.

    Args:
      ctx: The repository rule's context.
      path: As the user wrote it.
      setting: Where they wrote it.

    Returns:
      A path that exists.
    """
    found = ctx.path(path) if path.startswith("/") else ctx.workspace_root.get_child(path)
    if not found.exists:
        fail("%s: %s does not exist; correct the path in MODULE.bazel" % (setting, found))
    return found

def execute(ctx, arguments, **options):
    """Runs a command that must succeed.

    Args:
      ctx: The repository rule's context.
      arguments: The command.
      **options: For `ctx.execute`.

    Returns:
      Its standard output.
    """
    done = ctx.execute(arguments, timeout = 3600, **options)
    if done.return_code:
        fail("%s failed:\n%s%s" % (" ".join([str(word) for word in arguments]), done.stdout, done.stderr))
    return done.stdout
