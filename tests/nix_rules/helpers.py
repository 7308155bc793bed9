"""Runs Nix in its sandbox, with no network, on a store of its own and a stand-in for nixpkgs."""

import json
import os
import shutil
from pathlib import Path

from support import INSTALLED, ROOT, run, tool_path, write

SYSTEM_FOLDERS = ["/bin", "/etc/alternatives", "/etc/ld.so.cache", "/lib", "/lib64", "/usr"]
FLAKE_FILES = ["flake.nix", "flake.lock", "Cargo.toml", "Cargo.lock", "build.rs"]


class Nix:
    def __init__(self, folder, **host):
        """`host` names the folders that the stand-in builds the package from."""
        self.folder = folder = Path(folder).absolute()
        self.nixpkgs = shutil.copytree(Path(__file__).parent / "nixpkgs", folder / "nixpkgs")
        # Nix would copy all of a checkout that is no Git repository, build folders too.
        self.kernelkiln = folder / "kernelkiln"
        for name in ["nix", "src", "examples"]:
            unwanted = shutil.ignore_patterns("build", "bazel-*", "__pycache__")
            shutil.copytree(ROOT / name, self.kernelkiln / name, symlinks=True, ignore=unwanted)
        for name in FLAKE_FILES:
            shutil.copy(ROOT / name, self.kernelkiln)

        where = "import sys; print(sys.prefix, sys.base_prefix, sep='\\n')"
        python, interpreter = run(str(tool_path("python")), "-c", where).stdout.splitlines()
        host = {"python": python, "cuda": tool_path("cuda"), **host}
        write(self.nixpkgs, {"host.json": json.dumps(host, default=str)})
        visible = [*SYSTEM_FOLDERS, interpreter, *host.values()]
        # A mount's source must not be a symbolic link.
        mounts = [f"{path}={Path(path).resolve()}?" for path in visible]
        settings = f"""
            experimental-features = nix-command flakes
            store = {folder}/root
            substituters =
            flake-registry =
            build-users-group =
            system-features =
            sandbox = true
            sandbox-fallback = false
            sandbox-paths = {" ".join(mounts)}
            """
        write(folder, {"conf/nix.conf": settings})

    def __call__(self, *arguments, program="nix", **options):
        env = {"NIX_CONF_DIR": self.folder / "conf", "HOME": self.folder, "NIX_PATH": None}
        isolated = ["unshare", "--net", *(["--map-current-user"] if os.geteuid() else [])]
        return run(*isolated, INSTALLED / "nix/bin" / program, *arguments, env=env, **options)

    def on_flake(self, *arguments, uses_kernelkiln=True, **options):
        inputs = {"nixpkgs": self.nixpkgs}
        if uses_kernelkiln:
            inputs["kernelkiln"] = self.kernelkiln
        overrides = [
            w for name, p in inputs.items() for w in ["--override-input", name, f"path:{p}"]
        ]
        return self(*arguments, "--offline", "--no-write-lock-file", *overrides, **options)

    def build(self, installable, *arguments, **options):
        """Builds a flake's output, and returns its folder."""
        flags = ["--no-link", "--print-out-paths", "--print-build-logs"]
        return self.real(self.on_flake("build", installable, *flags, *arguments, **options).stdout)

    def build_expression(self, expression, *arguments, **options):
        """Runs nix-build on an expression that sees what nix/default.nix has."""
        pkgs = f"import {self.nixpkgs} {{ config.allowUnfree = true; }}"
        text = f"with import {self.kernelkiln}/nix {{ pkgs = {pkgs}; }}; {expression}"
        return self("--no-out-link", "--expr", text, *arguments, program="nix-build", **options)

    def real(self, store_path):
        return Path(f"{self.folder}/root{store_path.strip()}")

    def execute(self, program, *arguments, **options):
        """Runs a program that needs the store at /nix."""
        folders = [
            w
            for path in Path("/").iterdir()
            if path.name not in ["nix", "proc", "dev"] and path.is_dir()
            for w in ["--bind", path, path]
        ]
        mounts = [
            *folders,
            "--dev",
            "/dev",
            "--proc",
            "/proc",
            "--ro-bind",
            self.folder / "root/nix",
            "/nix",
        ]
        return run("bwrap", *mounts, program, *arguments, **options)

    def remove_store(self):
        run("chmod", "-R", "u+w", self.folder / "root")
        shutil.rmtree(self.folder / "root")
