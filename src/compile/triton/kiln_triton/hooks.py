"""Checks that the manifest states the effect of each hook that the JIT runs before a launch.

A hook is arbitrary Python, so it is called on mock arguments that record what it does to them.
"""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from triton.runtime.autotuner import Autotuner

from .faults import Fault, describe
from .signature import Signature

Arguments = dict[str, Any]
CALLER_HELP = "use `role: inout` and do the hook's work in the caller"


class Hook(NamedTuple):
    title: str
    call: Callable[[Arguments], Any]
    # False if it runs only around autotuning, where its writes show that the kernel accumulates.
    runs_on_each_launch: bool = True


class UnknownEffect(BaseException):
    """The hook used a run-time value. It is no Exception, so that the hook cannot catch it."""


class MockArgument:
    """A run-time argument. Anything but clearing or filling it makes the hook's effect unknown."""

    _name: str
    _writes: dict[str, str]

    def __init__(self, name: str, writes: dict[str, str]) -> None:
        vars(self).update(_name=name, _writes=writes)

    def zero_(self) -> MockArgument:
        return self.fill_(0)

    def fill_(self, value: Any) -> MockArgument:
        self._writes[self._name] = "clears" if value == 0 else "fills"
        return self

    def detach(self) -> MockArgument:
        return self

    def raise_unknown_effect(self, *_: Any) -> NoReturn:
        raise UnknownEffect(f"it uses the run-time value of `{self._name}`")

    __getattr__ = __setattr__ = __getitem__ = __setitem__ = raise_unknown_effect
    __bool__ = __eq__ = __ne__ = __index__ = raise_unknown_effect


def find_hooks(entry: Any, kernel: Any, constants: Arguments) -> Iterator[Hook]:
    while entry is not None and entry is not kernel:
        if isinstance(entry, Autotuner):
            yield from find_autotuner_hooks(entry, constants)
        entry = getattr(entry, "fn", None)
    for hook in kernel.pre_run_hooks:
        yield Hook("pre-run hook", lambda args, hook=hook: call_pre_run_hook(hook, kernel, args))  # type: ignore[misc]


def call_pre_run_hook(hook: Any, kernel: Any, args: Arguments) -> None:
    """As in a typical launch, run-time arguments are positional and trailing constexprs are not."""
    count = max((param.num + 1 for param in kernel.params if not param.is_constexpr), default=0)
    values = [args[name] for name in kernel.arg_names[:count]]
    hook(*values, **{name: args[name] for name in kernel.arg_names[count:]})


def find_autotuner_hooks(tuner: Any, constants: Arguments) -> Iterator[Hook]:
    def is_selected(config: Any) -> bool:
        return all(constants.get(name, value) == value for name, value in config.kwargs.items())

    # Constants that match no config could stand for any of them.
    for config in list(filter(is_selected, tuner.configs)) or tuner.configs:
        if config.pre_hook:
            yield Hook(
                "config's `pre_hook`",
                lambda args, config=config: config.pre_hook({**config.all_kwargs(), **args}),  # type: ignore[misc]
            )
    if tuner.user_defined_pre_hook or tuner.reset_to_zero:
        key = "pre_hook" if tuner.user_defined_pre_hook else "reset_to_zero"
        yield Hook(
            f"autotuner's `{key}`", lambda args: tuner.pre_hook(args, reset_only=True), False
        )


def create_descriptor(base: MockArgument, block: list[int]) -> Any:
    """A real TensorDescriptor, since hooks test for one. Its constructor would need a tensor."""
    module = importlib.import_module("triton.tools.tensor_descriptor")
    descriptor = object.__new__(module.TensorDescriptor)
    vars(descriptor).update(base=base, shape=base, strides=base, block_shape=list(block))
    return descriptor


def find_conflict(hook: Hook, signature: Signature, args: list[Arguments]) -> list[str] | None:
    """The cause, help and manifest key, if `args` do not state the effect of `hook`."""
    writes: dict[str, str] = {}
    mocks = {name: MockArgument(name, writes) for name in signature.types}
    descriptors = {
        arg["name"]: create_descriptor(mocks[arg["name"]], arg["block"])
        for arg in args
        if arg["block"] and arg["name"] not in signature.constants
    }
    failure = None
    try:
        hook.call({**mocks, **descriptors, **signature.constants})
    except BaseException as error:
        failure = str(error) if isinstance(error, UnknownEffect) else describe(error)

    subject = f"the {hook.title} of `{signature.name}`"
    for arg in args:
        name, role, key = arg["name"], arg["role"], f"args.{arg['name']}"
        if name in signature.constants:
            continue
        if writes.get(name) == "clears" and role == "out":
            cause = f"{subject} clears `{name}`, and `role: out` leaves it uninitialized"
            return [cause, "use `role: zeroed`, so that the launcher clears it", key]
        if writes.get(name) == "fills" and role in ("out", "zeroed"):
            cause = f"{subject} fills `{name}` with a nonzero value, which the launcher cannot do"
            return [cause, f"`role: zeroed` only clears; {CALLER_HELP}", key]
        if failure and role == "out" and hook.runs_on_each_launch:
            cause = f"{subject} may initialize `{name}`, and the launcher cannot run it: {failure}"
            return [cause, f"use `role: zeroed` if it clears `{name}`; or {CALLER_HELP}", key]
        for field, value in vars(descriptors[name]).items() if name in descriptors else ():
            if field == "block_shape":
                if not failure and list(value) != arg["block"]:
                    cause = f"{subject} sets the block shape of `{name}` to {list(value)}"
                    return [f"{cause}, not {arg['block']}", "correct its `descriptor`", key]
            elif field not in ("base", "shape", "strides") and value not in ("zero", False):
                cause = f"{subject} sets `{name}.{field}`, which the launcher cannot do"
                return [cause, "create the descriptor in the kernel", key]
    return None


def check_hooks(entry: Any, kernel: Any, signature: Signature, request: dict[str, Any]) -> None:
    hooks = list(find_hooks(entry, kernel, signature.constants))
    if not hooks:
        return
    # A hook's side effects must not reach the variants that this process compiles later.
    read_end, write_end = os.pipe()
    if not (child := os.fork()):
        try:
            conflicts = (find_conflict(hook, signature, request["args"]) for hook in hooks)
            os.write(write_end, json.dumps(next(filter(None, conflicts), None)).encode())
        finally:
            os._exit(0)
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        reply = pipe.read()
    os.waitpid(child, 0)
    if not reply:
        cause = f"a hook of `{signature.name}` ended the process that was checking it"
        raise Fault(cause, "name the undecorated kernel with `entry`", key="entry")
    if conflict := json.loads(reply):
        raise Fault(conflict[0], conflict[1], key=conflict[2])
