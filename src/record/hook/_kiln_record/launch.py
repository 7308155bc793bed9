"""Reports one launch: its arguments, its grid, and the code that made it."""

import contextlib
import functools
import inspect
import os
import sys
from collections import ChainMap, Counter
from types import FrameType, FunctionType
from typing import Any

from . import code, log, values
from .snapshot import Snapshot

# How many different sizes become tests, of calls that are otherwise alike.
SAMPLES = 3
SAMPLES_IF_AUTOTUNED = 32
# How many calls deep to follow a kernel's helpers.
KERNEL_DEPTH = 8
# Given by keyword, these are options even where the kernel also has them as parameters.
OPTIONS = {
    "num_warps",
    "num_stages",
    "num_ctas",
    "maxnreg",
    "launch_pdl",
    "launch_cooperative_grid",
    "debug",
}
# The same, but on by default, so that a false value is recorded too.
ENABLED_OPTIONS = {"enable_fp_fusion", "sanitize_overflow"}
# The same, for AMD only.
HIP_OPTIONS = {"waves_per_eu", "matrix_instr_nonkdim", "kpack"}

seen_arguments: set[int] = set()
seen_launches: set[int] = set()
samples_taken: Counter[str] = Counter()


@functools.cache
def parameters_of(function: FunctionType) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def is_constexpr(parameter: inspect.Parameter) -> bool:
    return "constexpr" in str(parameter.annotation)


class Launch:
    def __init__(
        self,
        kernel: Any,
        args: Any,
        kwargs: Any,
        frame: FrameType,
        first_trial: "Launch | None",
        is_trial: bool,
    ) -> None:
        self.kernel = kernel
        self.parameters = parameters_of(kernel.fn)
        self.keywords = {key: kwargs[key] for key in kwargs if key not in ("grid", "warmup")}
        self.grid = self.sizes = kwargs["grid"]
        self.wrappers: list[Any] = []
        self.site = self.find_site(frame)

        self.given = dict(zip(self.parameters, args, strict=False)) | self.keywords
        passed = {key: self.given.get(key, spec.default) for key, spec in self.parameters.items()}
        self.args = {name: self.describe_value(name, value) for name, value in passed.items()}
        self.options = {
            name: values.argument(value)
            for name, value in self.keywords.items()
            if name not in self.parameters or name in ENABLED_OPTIONS or (name in OPTIONS and value)
        }
        if os.environ.get("TRITON_DEFAULT_FP_FUSION", "1").lower() in ("0", "false", "off"):
            self.options.setdefault("enable_fp_fusion", values.argument(False))
        self.identity = hash(self.summary(exact=True))
        pointers = {name: passed[name] for name, arg in self.args.items() if "pointer" in arg}
        self.sample: bool = False
        self.recording: dict[str, Any] | None = None
        self.snapshot = None
        if first_trial:
            seen_arguments.add(self.identity)
            self.sample, self.recording = first_trial.sample, first_trial.recording
        elif self.is_sample(is_trial) and all(map(values.layout, pointers.values())):
            # A pre-run hook changes the tensors after the snapshot, so no test could replay it.
            can_replay = pointers and not getattr(kernel, "pre_run_hooks", None)
            self.sample, self.snapshot = True, Snapshot(pointers) if can_replay else None

    def describe_value(self, name: str, value: Any) -> dict[str, Any]:
        is_constant = name in self.parameters and is_constexpr(self.parameters[name])
        return values.argument(value, self.kernel.fn.__globals__ if is_constant else None)

    def list_warnings(self) -> list[str]:
        configs = [one for tuner in self.wrappers_of_kind("Autotuner") for one in tuner.configs]
        hooks = {
            "config's pre_hook": any(config.pre_hook for config in configs),
            "pre-run hook": getattr(self.kernel, "pre_run_hooks", None),
        }
        warnings = [
            f"the library does not run its {kind}; give each buffer that the hook clears "
            "`role: zeroed`, and do any other work on tensors in the caller"
            for kind, is_present in hooks.items()
            if is_present
        ]
        if precision := os.environ.get("TRITON_F32_DEFAULT"):
            warnings.append(
                f"it ran with TRITON_F32_DEFAULT={precision}, which a build does not inherit; "
                "pass `input_precision` to each tl.dot"
            )
        return warnings

    def find_site(self, frame: FrameType) -> FrameType:
        """The frame that wrote `kernel[grid](…)`. It collects the wrappers on the way."""
        jit = sys.modules["triton.runtime.jit"]
        plumbing = (os.path.dirname(str(jit.__file__)), os.path.dirname(__file__))
        while frame.f_back:
            owner = frame.f_locals.get("self") if frame.f_code.co_name == "run" else None
            if isinstance(owner, jit.KernelInterface):
                self.wrappers.append(owner)
            elif not frame.f_code.co_filename.startswith(plumbing):
                break
            frame = frame.f_back
        return frame

    def wrappers_of_kind(self, name: str) -> list[Any]:
        kind = getattr(sys.modules["triton.runtime.autotuner"], name)
        return [wrapper for wrapper in self.wrappers if isinstance(wrapper, kind)]

    def summary(self, exact: bool) -> str:
        """Equal for calls that differ only in their floats; unless `exact`, or in their sizes."""

        def brief(name: str, arg: dict[str, Any]) -> Any:
            value = arg.get("value")
            if is_constexpr(self.parameters[name]):
                return arg
            if isinstance(value, float):
                return float
            if "pointer" in arg and not exact:
                return {**arg["pointer"], "layout": None}
            return (value == 1, value % 16 == 0) if type(value) is int and not exact else arg

        args = [brief(name, arg) for name, arg in self.args.items()]
        site = (id(self.site.f_code), self.site.f_lasti) if exact else None
        return repr((id(self.kernel), site, args, self.options))

    def is_sample(self, is_trial: bool) -> bool:
        if self.identity in seen_arguments:
            return False
        seen_arguments.add(self.identity)
        kind, limit = self.summary(exact=False), SAMPLES
        if is_trial:
            kind, limit = repr(id(self.kernel)), SAMPLES_IF_AUTOTUNED
        samples_taken[kind] += 1
        return samples_taken[kind] <= limit

    def watched_grid(self) -> Any:
        def grid(arguments: Any) -> Any:
            self.sizes = self.grid(arguments)
            return self.sizes

        return grid if callable(self.grid) else self.grid

    def finish_sample(self) -> None:
        if self.snapshot:
            self.recording, self.snapshot = self.snapshot.save(), None

    def report(self, compiled: Any, trials: list[tuple[Any, bool]]) -> None:
        sizes = [int(size) for size in self.sizes]
        identity = hash((self.identity, *sizes))
        if identity in seen_launches:
            return
        seen_launches.add(identity)
        target = getattr(getattr(compiled, "metadata", None), "target", None)
        tuners = self.wrappers_of_kind("Autotuner")
        if target and target.backend == "hip":
            names = sorted(HIP_OPTIONS & self.keywords.keys())
            self.options |= {name: values.argument(self.keywords[name]) for name in names}
        log.write(
            "launch",
            kernel=code.report(self.kernel.fn, KERNEL_DEPTH),
            entry=code.name_of(self.kernel),
            parameters=[self.parameter(*numbered) for numbered in enumerate(self.parameters)],
            args=self.args,
            defaulted=[name for name in self.parameters if name not in self.given],
            options=self.options,
            grid=sizes,
            site=self.describe_site(),
            grid_function=self.describe_grid_function(),
            heuristics={
                name: code.report(function) if isinstance(function, FunctionType) else None
                for wrapper in reversed(self.wrappers_of_kind("Heuristics"))
                for name, function in wrapper.values.items()
            },
            tuner=self.describe_tuner(tuners[0], trials) if tuners else None,
            architecture=target and str(target.arch),
            sample=self.sample,
            recording=self.recording,
            warnings=self.list_warnings(),
        )

    def parameter(self, number: int, name: str) -> dict[str, Any]:
        # The interpreter keeps the decorator's arguments; the JIT has them as attributes.
        settings = getattr(self.kernel, "kwargs", vars(self.kernel))

        def listed(key: str) -> bool:
            return bool({number, name} & set(settings.get(key) or ()))

        annotation = self.parameters[name].annotation
        return {
            "name": name,
            "constexpr": is_constexpr(self.parameters[name]),
            "annotation": annotation.__name__ if isinstance(annotation, type) else str(annotation),
            "specialized": not listed("do_not_specialize"),
            "aligned": not listed("do_not_specialize")
            and not listed("do_not_specialize_on_alignment"),
        }

    def describe_site(self) -> dict[str, Any]:
        scope = ChainMap(self.site.f_locals, self.site.f_globals)  # type: ignore[arg-type,unused-ignore]
        return {
            "function": code.report_frame(self.site),
            "line": self.site.f_lineno,
            "sizes": code.sizes(code.definition(self.site.f_code), scope),
        }

    def describe_grid_function(self) -> dict[str, Any] | None:
        if not callable(self.grid):
            return None
        if not isinstance(self.grid, FunctionType):
            return {}
        grid, cells = self.grid.__code__, {}
        for name, cell in zip(grid.co_freevars, self.grid.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable is not assigned yet.
                cells[name] = cell.cell_contents
        return {
            "function": code.report(self.grid),
            "defined_at_site": grid in self.site.f_code.co_consts,
            "sizes": code.sizes(code.definition(grid), ChainMap(cells, self.grid.__globals__)),
        }

    def describe_tuner(self, tuner: Any, trials: list[tuple[Any, bool]]) -> dict[str, Any]:
        settings = [config.all_kwargs() for config in tuner.configs]
        used = [setting.items() <= self.keywords.items() for setting in settings]
        # Pruning may hand back configs that it has made up or changed.
        tried = [(config.all_kwargs(), ran) for config, ran in trials]
        return {
            "configs": [
                {name: self.describe_value(name, value) for name, value in setting.items()}
                for setting in settings
            ],
            "keys": [key for key in tuner.keys if isinstance(key, str)],
            "pruned": tuner.early_config_prune is not None,
            "hooked": any(config.pre_hook for config in tuner.configs),
            "chosen": used.index(True) if any(used) else None,
            "trials": [(settings.index(one), ran) for one, ran in tried if one in settings],
        }
