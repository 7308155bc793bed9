"""Finds the parameters that a kernel plainly writes through, in its inlined IR."""

from __future__ import annotations

import re

VALUE = r"%[\w.$#-]+"
# Each of these points into the same array as its first operand.
DERIVED = (
    "addptr|splat|broadcast|expand_dims|reshape|trans|bitcast|advance|make_tensor_ptr"
    "|make_tensor_descriptor"
)
STORE = re.compile(
    rf"\btt\.(?:store|atomic_\w+|descriptor_(?:store|reduce|scatter))\b[^%]*({VALUE})"
)
RESULT = re.compile(rf"\s*({VALUE})(?::\d+)? = (?:tt\.(?:{DERIVED}) ({VALUE}))?")
CARRIED = re.compile(rf"({VALUE}) = ({VALUE})[,)]")


def written_parameters(ir: str) -> list[int]:
    """Their positions. A pointer that is chosen at run time is not followed."""
    header, _, body = ir.partition("tt.func public")[2].partition("\n")
    origin = {name: index for index, name in enumerate(re.findall(f"({VALUE}):", header))}
    written = set()
    for line in body.partition("tt.func")[0].splitlines():
        if (store := STORE.search(line)) and store[1] in origin:
            written.add(origin[store[1]])
        # Names are used again once their region has ended.
        for name in re.findall(rf"({VALUE})(?: =|: )", line):
            origin.pop(name, None)
        result = RESULT.match(line)
        for name, source in [*([result.groups()] if result else []), *CARRIED.findall(line)]:
            if source in origin:
                origin[name] = origin[source]
    return sorted(written)
