"""Runs Bazel with no network: local files stand in for the registry and the downloads."""

import contextlib
import functools
import hashlib
import json
from pathlib import Path

from rules_support import copy_example
from support import BIN, INSTALLED, ROOT, run

HOME = (INSTALLED / "bazel").resolve()
VERSIONS = [7, 8]
# Bazel refuses to override a module that nothing depends on.
NOT_IN_GRAPH = {7: {"bazel_features", "rules_shell"}, 8: {"apple_support"}}
PREBUILT = f'kiln.binaries(prebuilt = "{BIN}")'


@functools.cache
def pinned_compilers():
    with open(HOME / "python.tar", "rb") as archive:
        digest = hashlib.file_digest(archive, "sha256").hexdigest()
    return f'kiln.python_archive(urls = ["file://{HOME}/python.tar"], sha256 = "{digest}")'


class Workspace:
    """A copy of examples/bazel, with a server and an output base of its own."""

    def __init__(self, version, folder):
        self.version = version
        self.path = copy_example("bazel", Path(folder, "workspace"))
        self.output_base = self.path.parent / "output"
        self.module = (self.path / "MODULE.bazel").read_text().replace("../..", str(ROOT))
        self.flags = []
        # A test's server lives too briefly for Java's optimizing compiler to pay.
        self.server_flags = ["--host_jvm_args=-XX:TieredStopAtLevel=1"]

    def configure(self, *tags):
        extension = 'kiln = use_extension("@kernelkiln//rules:extensions.bzl", "kiln")'
        (self.path / "MODULE.bazel").write_text("\n".join([self.module, extension, *tags, ""]))

    def __call__(self, command, *arguments, **options):
        prefix = HOME / str(self.version)
        startup = [
            "--ignore_all_rc_files",
            f"--output_user_root={prefix}/share/bazel",
            f"--output_base={self.output_base}",
            "--max_idle_secs=300",
            *self.server_flags,
        ]
        flags = [] if command == "shutdown" else [*self.offline_flags(), *self.flags]
        return run(
            str(prefix / "bin/bazel-real"),
            *startup,
            command,
            *flags,
            *arguments,
            cwd=self.path,
            env={"JAVA_HOME": prefix / "lib/jvm", "KILN_TOOLCHAIN": None, "CC": "/usr/bin/gcc"},
            **options,
        )

    def offline_flags(self):
        modules = [
            m for m in (HOME / "modules").iterdir() if m.name not in NOT_IN_GRAPH[self.version]
        ]
        return [
            f"--registry=file://{HOME}/empty-registry",
            "--lockfile_mode=off",
            "--repository_disable_download",
            "--repository_cache=",
            "--noenable_workspace",
            "--check_direct_dependencies=off",
            # The sandbox has a /tmp of its own, which would hide a checkout that is there.
            "--sandbox_add_mount_pair=/tmp",
            f"--distdir={HOME}",
            "--repo_env=PIP_NO_INDEX=1",
            f"--repo_env=PIP_FIND_LINKS={HOME}/wheels",
            "--repo_env=CARGO_NET_OFFLINE=true",
            *(f"--override_module={module.name}={module}" for module in sorted(modules)),
            *(["--incompatible_autoload_externally="] if self.version >= 8 else []),
        ]

    def spawns(self, command, *arguments):
        """Runs a command, and returns the execution log's entry for each process that it needed."""
        log = self.path.parent / "spawns.json"
        self(command, f"--execution_log_json_file={log}", *arguments)
        return json.loads("[" + log.read_text().replace("}{", "},{").replace("}\n{", "},{") + "]")

    def output(self, name):
        return self.path / "bazel-bin" / name


@contextlib.contextmanager
def workspace(version, folder, *tags):
    bazel = Workspace(version, folder)
    bazel.configure(*tags)
    try:
        yield bazel
    finally:
        bazel("shutdown")
        # An output base holds a gigabyte of compilers.
        run("chmod", "-R", "u+w", bazel.output_base)
        run("rm", "-rf", bazel.output_base)
