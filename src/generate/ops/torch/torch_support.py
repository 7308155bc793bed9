# {{ generated }}
"""Loads the operators, and registers their shape functions and autograd kernels.

Each is registered twice. The public operator has an autograd kernel, in Python. The forward
operator has none and is faster, so it must never reach a graph that can be differentiated later.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._guards import CompileContext
from torch.autograd import forward_ad

PUBLIC = "{{ name }}"
FORWARD = "{{ name }}_forward"

# These take precedence over `Autograd`, which stays free for torch.library.register_autograd.
AUTOGRAD_KEYS = ("AutogradCPU", "AutogradCUDA", "AutogradMeta")
# Transforms that hide `requires_grad` behind a wrapper, or record the call.
TRANSFORM_KEYS = ("FuncTorchDynamicLayerFrontMode", "Batched", "Tracer")

_register = ctypes.CDLL(str(Path(__file__).with_name("_native.so"))).kiln_torch_register
_register.restype = ctypes.c_char_p
if _failure := _register():
    raise ImportError(_failure.decode())

_public = torch.library.Library(PUBLIC, "FRAGMENT")
_forward = torch.library.Library(FORWARD, "FRAGMENT")

count_dispatch_modes = torch._C._len_torch_dispatch_stack
has_torch_function = torch.overrides.has_torch_function_variadic
is_dynamo_compiling = torch.compiler.is_dynamo_compiling
is_functorch_active = torch._C._are_functorch_transforms_active
is_grad_enabled = torch.is_grad_enabled
min, max = torch.sym_min, torch.sym_max


def cdiv(a: Any, b: Any) -> Any:
    return (a + b - 1) // b if b > 0 else -(-a // b)


def next_pow2(a: Any) -> int:
    power = 1
    while power < a:
        power *= 2
    return power


def check_rank(kernel: str, name: str, tensor: Any, rank: int) -> None:
    if tensor.dim() != rank:
        raise RuntimeError(
            f"{PUBLIC}.{kernel}: `{name}` has rank {tensor.dim()}, but must have rank {rank}"
        )


def _has_tangent(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None


def check_scalar(kernel: str, name: str, value: Any) -> None:
    """PyTorch converts a tensor to a `float` argument before autograd sees it."""
    if isinstance(value, torch.Tensor) and (
        (value.requires_grad and is_grad_enabled()) or _has_tangent(value)
    ):
        raise NotImplementedError(
            f"{PUBLIC}.{kernel}: `{name}` is a scalar and has no gradient; pass its `detach()`"
        )


def _create_gradient_error(name: str, suffix: str = "") -> NotImplementedError:
    return NotImplementedError(
        f"{PUBLIC}.{name} has no gradient; wrap it in a torch.autograd.Function that defines one"
        + suffix
    )


def _raise_gradient_error(gradients: Any, shape: Any, dtype: Any, name: str) -> Any:
    raise _create_gradient_error(name, ", or use torch.library.register_autograd")


# An operator, so that torch.compile can trace a backward pass that is never run.
_forward.define("_refuse(Tensor[] gradients, SymInt[] shape, ScalarType dtype, str name) -> Tensor")
_forward.impl("_refuse", _raise_gradient_error, "CompositeExplicitAutograd")
_forward.impl("_refuse", _raise_gradient_error, "FuncTorchBatched")
_forward.impl("_refuse", _raise_gradient_error, "Batched")
_forward.impl("_refuse", lambda g, shape, dtype, name: g[0].new_empty(shape, dtype=dtype), "Meta")


class _WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, name: str, run: Any, *args: Any) -> Any:
        context.name = name
        context.inputs = [
            (arg.shape, arg.dtype) if getattr(arg, "requires_grad", False) else None for arg in args
        ]
        return run(*args)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        refuse = getattr(torch.ops, FORWARD)._refuse
        return (
            None,
            None,
            *(each and refuse(gradients, *each, context.name) for each in context.inputs),
        )


def _is_graph_final() -> bool:
    """Whether torch.compile is tracing: it traces again if an input comes to need a gradient."""
    return (
        CompileContext.try_get() is not None
        and not torch.compiler.is_exporting()
        and forward_ad._current_level < 0
    )


def _register_autograd_kernels(name: str, public: Any, run_forward: Callable[..., Any]) -> None:
    run_public = public._op
    # Marks a call of register_autograd. The dispatcher takes 10 µs to give the same answer.
    formula_key = f"{PUBLIC}/{name}/Autograd"
    written = [i for i, argument in enumerate(public._schema.arguments) if argument.is_write]

    def redispatch(*args: Any) -> Any:
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return run_public(*args)

    def run_with_autograd(*args: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, args)):
            raise _create_gradient_error(name)
        if is_grad_enabled() and torch._C._any_requires_grad(*args):
            if formula_key in torch.library._impls:
                return public._op_dk(torch.DispatchKey.Autograd, *args)
            # In these cases the error cannot be deferred to the backward pass.
            if written or is_functorch_active():
                raise _create_gradient_error(name, ", or call it under no_grad")
            run = redispatch if count_dispatch_modes() else run_forward
            return _WithoutGradient.apply(name, run, *args)
        if is_functorch_active() or (count_dispatch_modes() and not _is_graph_final()):
            result = redispatch(*args)
        else:
            result = run_forward(*args)
        if written:
            # Lets other operators' backward passes see that a tensor they saved has changed.
            torch._C._increment_version(
                [args[i] for i in written if i < len(args) and args[i] is not None]
            )
        return result

    # Inference mode skips the autograd keys, but must increment versions too.
    for key in (*AUTOGRAD_KEYS, "ADInplaceOrView") if written else AUTOGRAD_KEYS:
        _public.impl(name, run_with_autograd, key)


def _forbid_tracing(name: str, public: Any, reason: str) -> Callable[..., Any]:
    """Returns the fake kernel. Its exception makes torch.compile run the call between graphs."""

    def raise_tracing_error(*args: Any) -> Any:
        raise NotImplementedError(
            f"{PUBLIC}.{name} cannot be traced into a graph: {reason}. Allow a graph break, or "
            "wrap it in a torch.library.custom_op that declares the tensors it reads and writes"
        )

    _public.impl(name, raise_tracing_error, "Tracer")
    # TorchScript would drop the call. It reports this name as that of an unknown operator.
    torch.jit._builtins._register_builtin(
        public.overloadpacket.op, f"{public.name()} cannot be scripted, since {reason}"
    )
    # FX can trace without fake tensors.
    torch.fx.node.has_side_effect(public)
    return raise_tracing_error


def _forbid_negated_views(name: str, public: Any) -> None:
    """Replaces PyTorch's fallback, which passes a contiguous copy and expects it as the result."""

    def raise_negation_error(*args: Any) -> Any:
        index = next(i for i, arg in enumerate(args) if torch.is_tensor(arg) and arg.is_neg())
        raise RuntimeError(
            f"{PUBLIC}.{name}: `{public._schema.arguments[index].name}` is a negated view; "
            "pass its `resolve_neg()`"
        )

    for library in (_public, _forward):
        library.impl(name, raise_negation_error, "Negative")


def register(
    name: str, fake: Callable[..., Any], hidden_effects: str = "", may_take_strides: bool = False
) -> tuple[Any, Any]:
    """Returns the public operator, and a function that calls the forward one.

    `hidden_effects` says why the kernel may access memory that its schema does not declare.
    `may_take_strides` is set if an argument may hold an input's strides.
    """
    public, forward = (
        getattr(getattr(torch.ops, namespace), name).default for namespace in (PUBLIC, FORWARD)
    )
    run_forward = forward._op  # what calling it does, less a Python frame
    _register_autograd_kernels(name, public, run_forward)
    _forward.impl(name, torch.library.fallthrough_kernel, "Autograd")
    for key in TRANSFORM_KEYS:
        _forward.impl(name, public._op, key)
    if may_take_strides or (public._schema.is_mutable and public._schema.returns):
        _forbid_negated_views(name, public)
    if hidden_effects:
        fake = _forbid_tracing(name, public, hidden_effects)
    torch.library.register_fake(public, fake, lib=_public)
    torch.library.register_fake(forward, fake, lib=_forward)
    return public, run_forward
