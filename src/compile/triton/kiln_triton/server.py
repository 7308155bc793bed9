"""Imports Triton once, and forks workers.

A line of `null` on standard input asks for a worker; a process id asks how that worker ended.
"""

import gc
import json
import os
import sys
from importlib.util import find_spec


def main() -> None:
    gc.disable()
    replies = open(os.dup(1), "w", buffering=1)  # noqa: SIM115
    os.dup2(2, 1)
    # Python 3.10 puts the working folder there.
    sys.path[:] = filter(None, sys.path)
    # This goes out first, so that kernelkiln can refuse a version that cannot be imported.
    spec = find_spec("triton")
    environment = {
        "python": sys.version_info[:2],
        "path": sys.path,
        "triton": spec and spec.origin and os.path.dirname(spec.origin),
    }
    print(json.dumps(environment), file=replies)

    import socket

    from .worker import Worker

    gc.freeze()
    print("null", file=replies)
    statuses: dict[int, int] = {}
    for line in sys.stdin:
        if dead := json.loads(line):
            print(statuses[dead] if dead in statuses else os.waitpid(dead, 0)[1], file=replies)
            continue
        with socket.socket(socket.AF_UNIX) as channel:
            channel.connect("workers")
            if pid := os.fork():
                # The tracer tells the workers apart by their process groups.
                os.setpgid(pid, pid)
                print(pid, file=replies)
                statuses.pop(pid, None)
                statuses.update([os.waitpid(-1, os.WNOHANG)])
                continue
            try:
                replies.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.dup2(os.open(f"{os.getpid()}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
                os.dup2(2, 1)
                Worker().serve(channel.makefile("rb"), channel.makefile("wb"))
            finally:
                os._exit(1)
