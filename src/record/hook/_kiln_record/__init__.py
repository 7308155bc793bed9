"""Wraps the places where Triton launches a kernel. The program's launches stay as they were."""

import functools
import math
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import log
from .launch import Launch


class Autotuning(threading.local):
    """What an autotuner has done on this thread since the last real launch."""

    def __init__(self) -> None:
        self.timing = False
        self.trials: list[tuple[Any, bool]] = []
        # Only this one finds the outputs not yet written, so it makes the test.
        self.first_trial: Launch | None = None


autotuning = Autotuning()


def observe(run: Callable[..., Any], kernel: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if kwargs.get("warmup") or (autotuning.timing and autotuning.first_trial):
        return run(*args, **kwargs)
    first_trial, autotuning.first_trial = autotuning.first_trial, None
    launch = None
    with log.problems_of(kernel):
        launch = Launch(kernel, args, kwargs, sys._getframe(), first_trial, autotuning.timing)
    if launch is None:
        return run(*args, **kwargs)
    compiled = run(*args, **{**kwargs, "grid": launch.watched_grid()})
    with log.problems_of(kernel):
        launch.finish_sample()
        if autotuning.timing:
            autotuning.first_trial = launch
        else:
            trials, autotuning.trials = autotuning.trials, []
            launch.report(compiled, trials)
    return compiled


def patch_run(kernel_class: Any) -> None:
    original = kernel_class.run

    @functools.wraps(original)
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        return observe(functools.partial(original, kernel), kernel, args, kwargs)

    kernel_class.run = run


def patch_interpreter_without_run(kernel_class: Any) -> None:
    """In Triton 3.3 each interpreted kernel has a `run` of its own, which `[grid]` bypasses."""
    original = kernel_class.__init__

    def initialize(kernel: Any, *args: Any, **kwargs: Any) -> None:
        original(kernel, *args, **kwargs)
        run = kernel.run
        kernel.run = lambda *args, **kwargs: observe(run, kernel, args, kwargs)

    kernel_class.__init__ = initialize
    kernel_class.__getitem__ = lambda kernel, grid: functools.partial(
        kernel.run, grid=grid, warmup=False
    )


def patch_autotuner(tuner_class: Any) -> None:
    original = tuner_class._bench

    @functools.wraps(original)
    def bench(tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
        autotuning.timing = True
        try:
            times = original(tuner, *args, config=config, **kwargs)
        except BaseException:
            autotuning.trials, autotuning.first_trial = [], None
            raise
        finally:
            autotuning.timing = False
        median = times[0] if isinstance(times, list | tuple) else times
        autotuning.trials.append((config, median != math.inf))
        return times

    tuner_class._bench = bench


def patch(module: ModuleType) -> None:
    if module.__name__.endswith(".jit"):
        patch_run(module.JITFunction)
    elif module.__name__.endswith(".autotuner"):
        patch_autotuner(module.Autotuner)
    elif hasattr(module.InterpretedFunction, "run"):
        patch_run(module.InterpretedFunction)
    else:
        patch_interpreter_without_run(module.InterpretedFunction)
