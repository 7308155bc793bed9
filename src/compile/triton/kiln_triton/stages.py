"""Runs Triton's compiler stages directly, without its cache, whose keys miss some edits."""

from __future__ import annotations

import dataclasses
import gc
import hashlib
import importlib
import linecache
import os
import re
from functools import cache
from typing import Any

import triton
import triton.compiler.code_generator
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction

from . import frontend, packed, stores
from .faults import Fault
from .signature import Signature

VERSION = tuple(int(part) for part in triton.__version__.split(".")[:2])
TRITON_FOLDER = os.path.dirname(triton.__file__)
# These name files or devices, which would escape the cache's key or the manifest's target.
HIDDEN_OPTIONS = {"arch", "backend_name", "extern_libs", "ir_override", "warp_size"}
# Variables that say where things are, and not what to compile.
PLACES = {"HOME", "PATH", "PWD", "TMPDIR", "TRITON_HIP_LLD_PATH", "TRITON_HOME"}
# The compiler numbers three data types unlike the driver.
DRIVER_DATA_TYPE = {8: 10, 9: 8, 10: 9}


def gpu_target(name: str) -> Any:
    if name.startswith("sm_"):
        return GPUTarget("cuda", int(name[3:].rstrip("af")), 32)
    return GPUTarget("hip", name, 64 if name[3] == "9" else 32)


def jit_functions() -> list[Any]:
    return frozen_jit_functions() + unfrozen_jit_functions()


def unfrozen_jit_functions() -> list[Any]:
    kind = getattr(triton.runtime.jit, "JITCallable", JITFunction)
    return [f for f in gc.get_objects() if issubclass(type(f), kind) and hasattr(f, "fn")]


@cache
def frozen_jit_functions() -> list[Any]:
    """Triton's own are hidden from the garbage collector, which keeps each collection short."""
    gc.unfreeze()
    found = unfrozen_jit_functions()
    gc.freeze()
    return found


def hide_folders() -> None:
    """Names each source file by a path that exists nowhere, or its time would be recorded too."""
    for function in jit_functions():
        file = function.fn.__code__.co_filename
        if not file.startswith("/kernelkiln/"):
            *packages, _ = function.fn.__globals__.get("__name__", "").split(".")
            leaf = file.split("/")[-2 if file.endswith("/__init__.py") else -1 :]
            function.file_name = "/".join(["/kernelkiln", *packages, *leaf])
            # Triton 3.3 reads the source again under the new name.
            linecache.cache[function.file_name] = 0, None, linecache.getlines(file), file
            function.fn.__code__ = function.fn.__code__.replace(co_filename=function.file_name)


def without_locations(module: Any) -> str:
    if hasattr(module, "str_nodebug"):
        return str(module.str_nodebug())
    return re.sub(r'(?m)^#loc.*\n| loc\((#loc\d*|"[^"]*":\d+:\d+)\)', "", module.str())


def parse_options(backend: Any, kernel: Any, given: dict[str, Any]) -> Any:
    # Fusion is on by default up to 3.9.
    base = {"enable_fp_fusion": True, "debug": bool(kernel.debug)}
    defaults = vars(backend.parse_options(dict(base)))
    known = sorted(defaults.keys() - HIDDEN_OPTIONS)
    for name, value in given.items():
        key = f"options.{name}"
        if name not in known:
            cause = (
                f"Triton {triton.__version__} has no option `{name}` for {backend.target.backend}"
            )
            raise Fault(cause, key=key, misspelt=(name, known))
        kind = type(defaults[name])
        if kind in (int, bool, str) and value is not None and type(value) is not kind:
            raise Fault(
                f"`{name}` cannot be {value!r}", f"its default is {defaults[name]!r}", key=key
            )
    try:
        return backend.parse_options({**base, **given})
    except (AssertionError, ValueError) as error:
        key = next((f"options.{name}" for name in given if name in str(error)), "options")
        raise Fault(str(error), "correct the option", key=key) from None


class Compilation:
    """One variant, taken as far as Triton's first intermediate form."""

    def __init__(
        self, kernel: Any, signature: Signature, target: Any, request: dict[str, Any]
    ) -> None:
        self.target, self.signature, self.packed = target, signature, request["packed"]
        self.backend = backend = make_backend(target)
        self.options = options = parse_options(backend, kernel, request["options"])
        if VERSION < (3, 4) and any("tensordesc" in name for name in signature.types.values()):
            raise Fault(
                "descriptor arguments need Triton 3.4 or later", "upgrade Triton", key="args"
            )
        # A device-side assertion quotes its file and line.
        located = request["line_info"] or options.debug
        if located:
            hide_folders()
        os.environ["TRITON_DISABLE_LINE_INFO"] = "0" if request["line_info"] else "1"
        source_type = ASTSource
        if getattr(kernel, "is_gluon", bool)():
            source_type = importlib.import_module(
                "triton.experimental.gluon._runtime"
            ).GluonASTSource
        self.source = source_type(
            kernel, signature.types, signature.constants, signature.attributes
        )
        self.context = context = ir.context()
        # Other variants keep the other cores busy.
        getattr(context, "disable_multithreading", bool)()
        ir.load_dialects(context)
        backend.load_dialects(context)
        parts = [options, backend.get_codegen_implementation(options), backend.get_module_map()]
        if "target" in self.source.make_ir.__code__.co_varnames:
            parts.insert(0, target)
        lowering = frontend.lower_kernel(
            kernel, signature.constant_dtypes, lambda: self.source.make_ir(*parts, context)
        )
        self.module = lowering.module
        signature.mark_nonnull(lowering.nonnull)
        text = self.module.str() if located else without_locations(self.module)
        # The user's files may have set Triton's variables.
        environment = sorted(item for item in os.environ.items() if item[0] not in PLACES)
        settings = repr((target, options, environment, self.packed, source_type.__name__))
        self.digest = hashlib.sha256(
            (settings.replace(TRITON_FOLDER, "") + text).encode()
        ).hexdigest()

    def finish(self, linker: str | None) -> tuple[dict[str, Any], bytes]:
        if linker:
            os.environ["TRITON_HIP_LLD_PATH"] = linker
        stages: dict[str, Any] = {}
        language = [self.source.language] if hasattr(self.source, "language") else []
        self.backend.add_stages(stages, self.options, *language)
        metadata = {
            "target": self.target,
            "triton_version": triton.__version__,
            **vars(self.options),
        }
        code, written = self.module, []
        for name, stage in stages.items():
            code = stage(code, metadata)
            if name == "ttir":
                written = stores.written_parameters(without_locations(code))
            if name == "llir" and self.packed:
                code = packed.rewrite(code, self.signature, metadata)
        return {**describe_launch(metadata), "written": written}, code


def describe_launch(metadata: dict[str, Any]) -> dict[str, Any]:
    if metadata.get("profile_scratch_size"):
        raise Fault("the kernel is instrumented for a profiler", "remove the instrumentation")
    maps = metadata.get("tensordesc_meta") or []
    if any("swizzle" not in found or found["fp4_padded"] for found in maps):
        raise Fault(
            "this kind of descriptor cannot be made by the launcher",
            "make it in the kernel",
            key="args",
        )
    flags = 0
    if VERSION >= (3, 4):
        fields = dataclasses.fields(
            importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor
        )
        flags = sum(field.name in ("padding", "round_f32_to_tf32") for field in fields)
    blocks = metadata["num_ctas"]
    return {
        "entry": metadata["name"],
        "threads": metadata["num_warps"] * metadata["target"].warp_size,
        "shared": metadata["shared"],
        "tensor_memory": metadata.get("tmem_size") or 0,
        "launch": {
            "cluster": (blocks > 1 and metadata.get("cluster_dims")) or [blocks, 1, 1],
            "cooperative": bool(metadata.get("launch_cooperative_grid")),
            "dependent": bool(metadata.get("launch_pdl")),
        },
        "scratch": metadata.get("global_scratch_size") or 0,
        "scratch_align": metadata.get("global_scratch_align") or 1,
        "descriptor_flags": flags,
        "tensor_maps": [
            {
                "arg": "",
                "data_type": DRIVER_DATA_TYPE.get(found["elem_type"], found["elem_type"]),
                "swizzle": found["swizzle"],
                "block": found["block_size"],
            }
            for found in maps
        ],
    }
