"""Builds packages, and runs the checks of `inside/` in a Python that has the frameworks."""

from pathlib import Path

import yaml

from support import INSTALLED, TOOLCHAIN, run

HERE = Path(__file__).resolve().parent
KERNELS = HERE / "kernels"
FRAMEWORKS_PYTHON = INSTALLED / "ops/bin/python"
NEWER_PYTHON = INSTALLED / "ops-newer/bin/python"


def toolchain_with(folder, **changes):
    """A copy of the toolchain file, with these entries."""
    entries = yaml.safe_load(TOOLCHAIN.read_text())
    entries = {key: TOOLCHAIN.parent / path for key, path in entries.items()} | changes
    file = Path(folder) / "toolchain.yaml"
    file.write_text(yaml.safe_dump({key: str(path) for key, path in entries.items()}))
    return file


def build(manifest, out, frameworks, *options):
    """Returns the folders that hold the packages."""
    flags = [f"--op={framework}" for framework in frameworks]
    run("kiln", "build", manifest, "--out", out, *flags, *options)
    return [Path(out).absolute() / "ops" / framework for framework in frameworks]


def build_test_packages(framework, *options):
    """Builds the libraries that a framework's checks import."""
    return [
        *build(KERNELS / "zoo.yaml", "zoo", [framework], *options),
        *build(KERNELS / "kinds.yaml", "kinds", [framework], *options),
    ]


def check(python, pattern, packages, *options, device="cpu", env=None):
    """Runs the files that match `pattern` in one process, since a framework is slow to import."""
    env = {
        "PYTHONPATH": ":".join(map(str, [HERE / "inside", *packages])),
        "DEVICE": device,
        "TORCHINDUCTOR_CACHE_DIR": Path("inductor").absolute(),
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
        "JAX_NUM_CPU_DEVICES": 2,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        **(env or {}),
    }
    alone = ["-c", "/dev/null", "--noconftest", "-p", "no:cacheprovider", "--rootdir", HERE]
    checks = sorted((HERE / "inside").glob(pattern))
    assert checks
    done = run(
        python,
        "-m",
        "pytest",
        *alone,
        "-q",
        "--tb=short",
        "--show-capture=no",
        *checks,
        *options,
        env=env,
        status=None,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
