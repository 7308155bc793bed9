"""Runs the users' `inputs` and `reference` functions, each task in a process of its own.

It starts in a directory that holds the bundle's test files under `files/`, and the initial data by
digest. Its argument is the directory that the functions' paths start at. It reads a line
`[N, task]`, and answers once the task has started. The reply, `N.json`, stays locked until the task
ends. A line of `null` precedes a task that names other files than the last one did.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import inspect
import itertools
import json
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, TextIO

try:
    import numpy as np
    import numpy.random
except ImportError:
    sys.exit(f"{sys.executable} has no NumPy; install it there, or change the toolchain's `python`")

sys.path.append(os.getcwd())
from kiln_arrays import WORK, Mistake, compute
from kiln_python.importer import import_file
from kiln_python.search import is_installed
from kiln_python.unresolved import UnresolvedError, is_user_frame, raised_errors

sys.path.pop()

BASE_DIRECTORY = sys.argv[1]
DEFAULT_RNG = np.random.default_rng
Task = dict[str, Any]


def seed_generators() -> None:
    random.seed(0)
    np.random.seed(0)
    seeds = itertools.count()

    def default_rng(seed: Any = None) -> Any:
        return DEFAULT_RNG(next(seeds) if seed is None else seed)

    np.random.default_rng = default_rng


class ImportedFile:
    """Has its own modules, since `inputs` and `reference` may each have a `helpers.py`."""

    def __init__(self, path: str) -> None:
        self.path, self.search_path = path, list(sys.path)
        self.modules: dict[str, ModuleType] = {}
        seed_generators()
        with self.activate():
            self.module = import_file(
                os.path.join(BASE_DIRECTORY, path),
                base_directory=BASE_DIRECTORY,
                scratch_directory=str(WORK),
            )

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        shared_path, shared_names = list(sys.path), set(sys.modules)
        sys.path[:] = self.search_path
        sys.modules.update(self.modules)
        try:
            yield
        finally:
            self.search_path, sys.path[:] = list(sys.path), shared_path
            for name in sys.modules.keys() - shared_names:
                if is_user_package(name.partition(".")[0]) or name in self.modules:
                    self.modules[name] = sys.modules[name]
            for name in self.modules:
                sys.modules.pop(name, None)

    def get_function(self, name: str) -> Callable[..., Any]:
        members = vars(self.module)
        function = members.get(name)
        if not callable(function):
            public = [
                key for key, it in members.items() if inspect.isfunction(it) and key[0] != "_"
            ]
            listed = ", ".join(public) or "none"
            raise Mistake(f"{self.path} has no function `{name}`; it has: {listed}")

        @functools.wraps(function)
        def call_in_own_modules(**arguments: Any) -> Any:
            with self.activate():
                return function(**arguments)

        return call_in_own_modules


def is_user_package(name: str) -> bool:
    attributes = getattr(sys.modules.get(name), "__dict__", {})
    paths = [attributes.get("__file__"), *attributes.get("__path__", ())]
    return any(isinstance(path, str) and not is_installed(f"{path}/") for path in paths)


import_once = functools.cache(ImportedFile)


def find_functions(task: Task) -> dict[str, Any]:
    named = {key: task[key] for key in ("inputs", "reference") if task[key]}
    return {key: import_once(it["path"]).get_function(it["function"]) for key, it in named.items()}


def format_failure(error: BaseException) -> dict[str, Any]:
    """The error with only the user's own frames, by the names in their manifest."""
    error = next(iter(raised_errors), error)
    raised_errors.clear()
    text = str(error)
    if not isinstance(error, Mistake):
        frames = [it for it in traceback.walk_tb(error.__traceback__) if is_user_frame(it[0])]
        stack = traceback.StackSummary.extract(iter(frames[-20:]))
        text = "".join(traceback.format_exception_only(type(error), error)).strip()
        if isinstance(error, UnresolvedError):
            subject = f"`{error.name}`" if error.name else "the file"
            text = f"cannot evaluate {subject}: {error.cause}"
            if error.location and not any(it[:2] == error.location for it in map(tuple, stack)):
                file, line = error.location
                stack.append(traceback.FrameSummary(file, line, ""))
        text += "".join(f"\n  {it.filename}:{it.lineno}: {it.line}" for it in stack)
    return {"error": text.replace(f"{BASE_DIRECTORY}/", "")}


def run_task(number: int, task: Task, functions: dict[str, Any], reply: TextIO) -> None:
    try:
        seed_generators()
        answer = compute(number, task, functions)
        # A bare `except:` in the function may have hidden it.
        if raised_errors:
            raise raised_errors[0]
    except BaseException as error:
        answer = format_failure(error)
    json.dump(answer, reply)
    reply.flush()


def start_task(number: int, task: Task) -> None:
    with (WORK / f"{number}.json").open("w") as reply:
        try:
            functions = find_functions(task)
        except BaseException as error:
            json.dump(format_failure(error), reply)
            return
        # The child inherits the lock, and keeps it until it ends in any way.
        fcntl.flock(reply, fcntl.LOCK_EX)
        if os.fork() == 0:
            try:
                run_task(number, task, functions, reply)
            finally:
                os._exit(0)


def serve_until_null(lines: Iterable[str], answers: TextIO) -> None:
    for request in itertools.takewhile(bool, map(json.loads, lines)):
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        start_task(*request)
        print("null", file=answers, flush=True)


def main() -> None:
    # The users' functions must neither read the requests nor print into the answers.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.chdir(BASE_DIRECTORY)
    np.seterr(all="ignore")
    for line in requests:
        # What one file's import changes must not reach another's tasks.
        if (child := os.fork()) == 0:
            serve_until_null(itertools.chain([line], requests), answers)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            sys.exit(f"the import ended with status {os.waitstatus_to_exitcode(status)}")
        print("null", file=answers, flush=True)


if __name__ == "__main__":
    main()
