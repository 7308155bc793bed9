"""`kiln_test`."""

load(":library.bzl", "KilnLibraryInfo")
load(":toolchains.bzl", "BINARIES_TYPE", "COMPILERS_TYPE", "run", "toolchain_file")

visibility("//rules")

_TAGS = {
    "cpu": [],
    "cuda": ["gpu", "requires-gpu-nvidia"],
    "hip": ["gpu", "requires-gpu-amd"],
}

_SCRIPT = """\
#!/bin/sh
exec kiln.out/smoke-run kiln.out --backend %s --no-device fail ${XML_OUTPUT_FILE:+--junit "$XML_OUTPUT_FILE"} "$@"
"""

def _impl(ctx):
    library = ctx.attr.library[KilnLibraryInfo]
    cases = ctx.actions.declare_directory(ctx.label.name + ".kiln/tests")
    python = toolchain_file(ctx, ["python"])
    arguments = [library.bundle, "--sources", library.manifest.dirname or ".", "--out", cases]
    run(ctx, "gen-harness", arguments, [library.bundle, library.manifest] + library.srcs, [cases], "KilnHarness", python, parallel = True)

    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, _SCRIPT % ctx.attr.backend, is_executable = True)
    out = {
        "kiln.out/bundle": library.bundle,
        "kiln.out/lib/lib%s.so" % library.library_name: library.shared_library,
        "kiln.out/smoke-run": ctx.toolchains[BINARIES_TYPE].binaries["smoke-run"],
        "kiln.out/tests": cases,
    }
    return [
        DefaultInfo(executable = script, runfiles = ctx.runfiles(symlinks = out)),
        RunEnvironmentInfo(inherited_environment = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]),
    ]

_kiln_test = rule(
    _impl,
    attrs = {
        "backend": attr.string(),
        "library": attr.label(providers = [KilnLibraryInfo]),
    },
    test = True,
    toolchains = [BINARIES_TYPE, COMPILERS_TYPE],
)

def kiln_test(name, library, backend, tags = [], **kwargs):
    """Runs every variant of a library on its manifest's tests. With no device, it fails.

    Args:
      name: The test's.
      library: A `kiln_library`.
      backend: `cpu`, `cuda` or `hip`. The last two tag the test `gpu`.
      tags: More tags.
      **kwargs: The attributes of any test; `args` go to `smoke-run`.
    """
    if backend not in _TAGS:
        fail("`backend` is %r; use one of: %s" % (backend, ", ".join(_TAGS)))
    _kiln_test(name = name, library = library, backend = backend, tags = tags + _TAGS[backend], **kwargs)
