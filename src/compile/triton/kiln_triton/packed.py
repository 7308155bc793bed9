"""Gives a kernel exactly the parameters of a C struct of its arguments.

CUDA refuses a parameter buffer that is longer than the kernel's parameters, as a struct's padding
makes it. A shorter one would leave Triton's hidden parameters unset, or have them read from past
the struct's end.
"""

from __future__ import annotations

import re
from typing import Any

from .faults import Fault
from .signature import Signature

HEADER = re.compile(r"^define [^@\n]*_kernel [^@\n]*@[^(]+\((.*%\d+|)\)[^%\n]*\{\n", re.M)


def tail_padding(types: list[str]) -> int:
    end, alignment = 0, 1
    for name in types:
        size = 8 if name[0] == "*" else max(1, int(re.findall(r"\d+", name)[0]) // 8)
        end += -end % size + size
        alignment = max(alignment, size)
    return -end % alignment


def rewrite(llvm_ir: str, signature: Signature, metadata: dict[str, Any]) -> str:
    types = [name for name in signature.types.values() if name != "constexpr"]
    if metadata.get("global_scratch_size") or any("tensordesc" in name for name in types):
        cause = "the kernel needs scratch memory or a tensor map, which a packed struct cannot pass"
        raise Fault(cause, "use plain pointers in place of tensor descriptors")
    header = HEADER.search(llvm_ir)
    if not header:
        raise Fault("cannot find the kernel in Triton's LLVM IR", "use another version of Triton")
    parameters = re.findall(r"(?:^|, )(.*? %\d+)", header[1])
    body, end, rest = llvm_ir[header.end() :].partition("\n}\n")
    for hidden in range(len(types), len(parameters)):
        body = re.sub(rf"%{hidden}\b", "null", body)
    kept = parameters[: len(types)] + [f"i8 %padding{n}" for n in range(tail_padding(types))]
    opening = llvm_ir[: header.start(1)] + ", ".join(kept) + llvm_ir[header.end(1) : header.end()]
    # The first block has the number after the parameters', and must keep it.
    return f"{opening}{len(parameters)}:\n{body}{end}{rest}"
