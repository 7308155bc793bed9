"""Binds a manifest's arguments and constants to a kernel's parameters."""

from __future__ import annotations

import inspect
import re
import struct
from collections.abc import Callable
from typing import Any

import triton.language as tl

from .faults import Fault

DTYPE_PREFIXES = {"i": "int", "u": "uint", "fp": "float", "bf": "bfloat"}


def python_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "object" in value:
        return value["object"]
    if "float" in value:
        return float(value["float"])
    return dtype(value["dtype"])


def dtype(name: str) -> Any:
    if name == "bool":
        return tl.int1
    return getattr(tl, re.sub("^[a-z]+", lambda prefix: DTYPE_PREFIXES[prefix[0]], name))


def triton_name(name: str) -> str:
    return name.replace("bool", "u1")


def annotated_type(param: Any) -> str:
    """The type that the JIT would give a parameter, whatever it was passed; or nothing."""
    declared = re.sub(r"i1$", "u1", param.annotation_type.replace("*k", "*"))
    return declared if re.fullmatch(r"\*?(i|u|fp|bf)\d\w*", declared) else ""


class Signature:
    def __init__(
        self, kernel: Any, request: dict[str, Any], hint: Callable[[list[str]], str]
    ) -> None:
        self.types: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        # The declared dtype of each compiled-in parameter that is no tl.constexpr.
        self.constant_dtypes: dict[str, Any] = {}
        self.attributes: dict[tuple[int], list[list[Any]]] = {}
        # What a launch passes, in order.
        self.passed: list[dict[str, Any]] = []
        self.name = kernel.__name__
        args = {arg["name"]: arg for arg in request["args"]}
        values = {**request["optional"], **request["constants"]}
        for kind, names in [("args", args), ("constants", request["constants"])]:
            for name in names:
                if name not in kernel.arg_names:
                    self.refuse_extra(kind, name, kernel, [*args, *values])
        missing, unknown_defaults = [], getattr(kernel, "unknown_defaults", ())
        for param in kernel.params:
            if param.name in args:
                self.bind_argument(param, args[param.name])
            elif param.name in values:
                self.bind_constant(param, python_value(values[param.name]), "constants")
            elif param.default is inspect.Parameter.empty or param.num in unknown_defaults:
                missing.append(param)
            else:
                self.bind_default(param)
        if missing:
            names = [param.name for param in missing]
            listed = ", ".join(f"`{name}`" for name in names)
            constants = all(param.is_constexpr for param in missing)
            plain = "`constants`" if constants else "`args`, or under `constants` to compile it in"
            raise Fault(
                f"`{self.name}` needs {listed}, which the manifest does not give",
                hint(names) or f"add each under {plain}",
                key="constants" if constants else "args",
            )

    def refuse_extra(self, kind: str, name: str, kernel: Any, given: list[str]) -> None:
        cause = f"`{self.name}` has no parameter `{name}`"
        if name in ("num_warps", "num_stages", "num_ctas", "maxnreg"):
            raise Fault(cause, "move it to `options`", key=f"{kind}.{name}")
        if free := [other for other in kernel.arg_names if other not in given]:
            raise Fault(cause, key=f"{kind}.{name}", misspelt=(name, free))
        remedy = "remove it, or move it to `host_args`" if kind == "args" else "remove it"
        raise Fault(cause, remedy, key=f"{kind}.{name}")

    def compile_in(self, param: Any, value: Any) -> None:
        self.types[param.name] = "constexpr"
        self.constants[param.name] = value.value if isinstance(value, tl.constexpr) else value

    def bind_constant(self, param: Any, value: Any, section: str, type_name: str = "") -> None:
        """Compiles in `value`. A number keeps the parameter's annotated type, or `type_name`."""
        self.compile_in(param, value)
        value, type_name = self.constants[param.name], annotated_type(param) or type_name
        is_scalar = re.fullmatch(r"[iu]\d+|(fp|bf)(16|32|64)", type_name)
        if param.is_constexpr or not is_scalar or not isinstance(value, int | float):
            return
        declared = tl.int1 if type_name == "u1" else dtype(type_name)
        if declared.is_int():
            minimum = -(2 ** (declared.int_bitwidth - 1)) if declared.is_int_signed() else 0
            if isinstance(value, float) or not 0 <= value - minimum < 2**declared.int_bitwidth:
                raise Fault(
                    f"`{self.name}` declares `{param.name}` as {type_name}, "
                    f"which cannot hold {value}",
                    "change the value or the annotation",
                    key=f"{section}.{param.name}",
                )
        self.constant_dtypes[param.name] = declared

    def mark_nonnull(self, names: list[str]) -> None:
        """Of `names`, which the kernel compared with None, marks the pointers and descriptors."""
        for passed in self.passed:
            if passed.get("arg") in names and self.types[passed["arg"]].startswith(("*", "tensor")):
                passed["nonnull_arg"] = passed.pop("arg")

    def bind_argument(self, param: Any, arg: dict[str, Any]) -> None:
        name, key, element = param.name, f"args.{param.name}", triton_name(arg["element"])
        if "specialized" in arg:
            return self.bind_constant(param, arg["specialized"], "args", element)
        if param.is_constexpr:
            if "computed" in arg:
                return self.compile_in(param, arg["computed"])
            raise Fault(
                f"`{name}` is a tl.constexpr of `{self.name}`, so it must be known at build time",
                "list its values under `specialize`, without `any`, or move it to `constants`",
                key=key,
            )
        given = f"*{element}" if arg["pointer"] else element
        declared = annotated_type(param)
        if declared and declared != given and not arg["block"]:
            raise Fault(
                f"`{self.name}` declares `{name}` as {declared}, and the manifest as {given}",
                "make the two agree",
                key=key,
            )
        if arg["block"]:
            self.types[name] = f"tensordesc<{element}{arg['block']}>"
        else:
            self.types[name] = f"*k{element}" if arg["pointer"] and param.is_const else given
            if arg["aligned"]:
                self.attributes[param.num,] = [["tt.divisibility", 16]]
        self.passed.append({"arg": name})

    def bind_default(self, param: Any) -> None:
        """As under the JIT, a number stays a run-time value of its own type."""
        value, declared = param.default, annotated_type(param)
        if param.is_constexpr or not isinstance(value, int | float):
            return self.compile_in(param, value)
        if isinstance(value, float) or declared in ("fp32", "fp64"):
            name = declared or "fp32"
            if name not in ("fp32", "fp64"):
                raise Fault(
                    f"the default of `{param.name}` is {name}", "add it under `args`", key="args"
                )
            packed = struct.pack("<f" if name == "fp32" else "<d", value)
            bits, carrier = int.from_bytes(packed, "little", signed=True), f"i{name[2:]}"
        else:
            wide = not -(2**31) <= value < 2**31
            name = declared or ("u1" if isinstance(value, bool) else "i64" if wide else "i32")
            bits, carrier = int(value), name
        self.types[param.name] = name
        self.passed.append({"default": [carrier, bits]})
