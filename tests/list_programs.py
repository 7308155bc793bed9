"""Usage: list_programs.py LOG COMMAND…; writes the command line of each program that starts.

`strace -f` would keep kernelkiln from tracing its compilers. This listens with seccomp for
`set_tid_address`, which the C library calls once in each new program.
"""

import ctypes
import fcntl
import os
import platform
import struct
import subprocess
import sys
import threading
from pathlib import Path

SECCOMP, SET_TID_ADDRESS = {"x86_64": (317, 218), "aarch64": (277, 96)}[platform.machine()]
RECEIVE, SEND = 0xC0502100, 0xC0182101
LOAD, JUMP_IF_EQUAL, RETURN, NOTIFY, ALLOW = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000


def install_listener():
    instructions = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, SET_TID_ADDRESS),
        (RETURN, 0, 0, NOTIFY),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    libc = ctypes.CDLL(None)
    set_no_new_privileges, set_mode_filter, new_listener = 38, 1, 8
    libc.prctl(set_no_new_privileges, 1, 0, 0, 0)
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    listener = libc.syscall(SECCOMP, set_mode_filter, new_listener, program)
    assert listener >= 0, "this kernel has no seccomp listeners"
    return listener


def log_programs(listener, log):
    while True:
        notification = bytearray(80)
        try:
            fcntl.ioctl(listener, RECEIVE, notification)
            identifier, pid = struct.unpack_from("QI", notification)
            log.write(Path(f"/proc/{pid}/cmdline").read_bytes().translate(FLATTEN) + b"\n")
            fcntl.ioctl(listener, SEND, struct.pack("QqiI", identifier, 0, 0, 1))
        except (FileNotFoundError, ProcessLookupError):
            pass  # The program was killed in between.


FLATTEN = bytes.maketrans(b"\0\n", b"  ")

if __name__ == "__main__":
    with open(sys.argv[1], "wb", buffering=0) as log:
        threading.Thread(target=log_programs, args=(install_listener(), log), daemon=True).start()
        os._exit(subprocess.call(sys.argv[2:]))
