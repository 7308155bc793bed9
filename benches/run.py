"""Runs the benchmarks named on the command line, or all that this machine can.

Each `bench_NAME.py` has `main(folder)`, and sets `NEEDS_GPU` if it does.
"""

import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(1, str(HERE.parent / "tests"))
os.environ.setdefault("KILN_BIN", str(HERE.parent / "target/release"))


def main():
    names = sys.argv[1:] or [path.stem[len("bench_") :] for path in sorted(HERE.glob("bench_*.py"))]
    print(f"{len(os.sched_getaffinity(0))} cores\n")
    print("| work | kernelkiln | beside | its figure | result | target |\n" + "|---" * 6 + "|")
    for name in names:
        benchmark = importlib.import_module(f"bench_{name}")
        if getattr(benchmark, "NEEDS_GPU", False) and not shutil.which("nvidia-smi"):
            print(f"| {name} | not run: it needs a GPU | | | | |")
            continue
        with tempfile.TemporaryDirectory(prefix="kiln-bench-") as folder:
            os.environ["XDG_CACHE_HOME"] = f"{folder}/user-cache"
            os.chdir(folder)
            benchmark.main(Path(folder))
            os.chdir(HERE)


if __name__ == "__main__":
    main()
