"""Interrupts users' code that would affect the build machine, depend on it, or never finish."""

from __future__ import annotations

import _posixsubprocess
import builtins
import contextlib
import io
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .unresolved import UnresolvedError, get_package, is_user_frame

DEVICE_FILE = re.compile(r"^/(dev/(?!null|shm/)|proc/|sys/)|-smi$")
BLOCKED_EVENTS = {
    event: description
    for description, events in {
        "runs a program": "subprocess.Popen os.system os.exec os.posix_spawn os.fork os.forkpty",
        "signals other processes": "os.killpg",
        "loads a native library": "ctypes.dlopen",
        "uses the network": "socket.connect socket.bind socket.sendto socket.sendmsg "
        "socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr",
    }.items()
    for event in events.split()
}
# The number of leading arguments that are paths.
WRITE_EVENTS = {
    **dict.fromkeys(["os.rename", "os.link", "os.symlink"], 2),
    **dict.fromkeys(["os.remove", "os.rmdir", "os.mkdir", "os.truncate", "sqlite3.connect"], 1),
    **dict.fromkeys(["os.chmod", "os.chown", "os.utime", "os.setxattr", "shutil.rmtree"], 1),
}
AUDITED_EVENTS = {*BLOCKED_EVENTS, *WRITE_EVENTS, "open", "os.listdir", "os.scandir", "os.kill"}
GPU_VARIABLES = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]

# By name, or under "*" for all of them.
unresolved_environment: dict[str, UnresolvedError] = {}
unresolved_search_path: list[UnresolvedError] = []
# The paths that user code was kept from writing, whose content a plain import would have changed.
unresolved_paths: dict[str, UnresolvedError] = {}
is_enabled = False
open_natively = open


def is_user_call(frame: FrameType | None) -> bool:
    """Whether user code is running, directly or through a library but not by importing one."""
    while frame and not is_user_frame(frame):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return False
        frame = frame.f_back
    return frame is not None


def block(description: str) -> None:
    if is_enabled and is_user_call(sys._getframe()):
        UnresolvedError(f"it {description}").throw()


def intercept(owner: Any, name: str, check: Callable[..., None]) -> None:
    """Calls `check` before a function that raises no audit event."""
    function = getattr(owner, name)

    def call_checked(*arguments: Any, **keywords: Any) -> Any:
        check(*arguments)
        return function(*arguments, **keywords)

    setattr(owner, name, call_checked)


def forbid(owner: Any, name: str, description: str) -> None:
    intercept(owner, name, lambda *_: block(description))


def check_read(path: object = None, *_: Any) -> None:
    if is_enabled and isinstance(path, str | bytes | os.PathLike):
        name = os.path.abspath(os.fsdecode(path))
        if DEVICE_FILE.search(name):
            block(f"reads {name}")
        if name in unresolved_paths and is_user_call(sys._getframe()):
            unresolved_paths[name].throw()


def install(scratch_directory: str | None) -> None:
    """User code may write only below `scratch_directory`."""

    def is_protected(path: Any) -> bool:
        if isinstance(path, int) or path in (os.devnull, ":memory:"):
            return False
        is_scratch = f"{os.path.abspath(os.fsdecode(path))}/".startswith(f"{scratch_directory}/")
        return not is_scratch and is_user_call(sys._getframe())

    def check_write(path: Any) -> None:
        if is_protected(path):
            reason = UnresolvedError(f"it writes to {os.fsdecode(path)}")
            unresolved_paths.setdefault(os.path.abspath(os.fsdecode(path)), reason).throw()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in AUDITED_EVENTS or not is_enabled:
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
            check_write(arguments[0])
        elif event in ("open", "os.listdir", "os.scandir"):
            check_read(arguments[0])
        elif event in WRITE_EVENTS:
            if event != "os.mkdir" or not os.path.exists(arguments[0]):
                for path in arguments[: WRITE_EVENTS[event]]:
                    check_write(path)
        elif event in BLOCKED_EVENTS and arguments != (None,):
            block(BLOCKED_EVENTS[event])
        elif event == "os.kill" and arguments[0] != os.getpid():
            block("signals another process")

    def open_file(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        """Opening for update is harmless until something is written."""
        if "r" not in mode or "+" not in mode or not is_enabled or not is_protected(file):
            return open_natively(file, mode, *arguments, **keywords)
        stream = open_natively(file, mode.replace("+", ""), *arguments, **keywords)
        for name in ("write", "writelines", "truncate"):
            intercept(stream, name, lambda *_: check_write(file))
        return stream

    builtins.open = io.open = open_file
    sys.addaudithook(audit)
    signal.signal(signal.SIGALRM, interrupt)
    for name in ("stat", "access"):
        intercept(os, name, check_read)
    for name in ("_exit", "abort"):
        forbid(os, name, "ends the process")
    forbid(_posixsubprocess, "fork_exec", "runs a program")
    os.environ.__class__ = Environment


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    global is_enabled
    is_enabled = True
    # Native code sees no GPU, while `os.environ` is unchanged.
    for name in GPU_VARIABLES:
        os.putenv(name, "")
    try:
        yield
    finally:
        is_enabled = False
        for name in GPU_VARIABLES:
            os.putenv(name, os.environ[name]) if name in os.environ else os.unsetenv(name)


class Environment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, key: str) -> Any:
        if reason := unresolved_environment.get(key) or unresolved_environment.get("*"):
            frame: FrameType | None = sys._getframe(1)
            while frame and get_package(frame) in ("os", "collections"):
                frame = frame.f_back
            if frame and is_user_frame(frame):
                reason.throw()
        return super().__getitem__(key)

    def __setitem__(self, key: str, value: str) -> None:
        super().__setitem__(key, value)
        unresolved_environment.pop(key, None)

    def __iter__(self) -> Iterator[str]:
        if unresolved_environment and is_user_call(sys._getframe()):
            next(iter(unresolved_environment.values())).throw()
        return super().__iter__()


def interrupt(_: int, frame: FrameType | None) -> None:
    if not is_user_call(frame):
        return
    seconds = signal.getitimer(signal.ITIMER_REAL)[1]
    reason = UnresolvedError(f"it did not finish in {seconds:g} s", kind="timeout")
    # Raising on the next line too escapes from a loop around a bare `except:`.
    sys.settrace(lambda *_: None)
    for caller, _ in traceback.walk_stack(frame):
        if is_user_frame(caller):
            caller.f_trace = lambda _, event, __: reason.throw() if event == "line" else None
            if caller.f_code.co_name == "<module>":
                break
    reason.throw()


@contextlib.contextmanager
def limit_time(seconds: float) -> Iterator[None]:
    """Importing another module does not count, since its statements have limits of their own."""
    seconds *= is_enabled
    _, outer_seconds = signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, outer_seconds, outer_seconds)
        sys.settrace(None)
