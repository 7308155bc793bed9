"""Python imports this at start-up, as `kiln record` puts its folder first on PYTHONPATH.

It waits for Triton to be imported, and hands over to the `sitecustomize` that it hides.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
PACKAGE = "_kiln_record"
WATCHED = ("triton.runtime.jit", "triton.runtime.autotuner", "triton.runtime.interpreter")


def patch(module: ModuleType) -> None:
    if PACKAGE not in sys.modules:
        path = os.path.join(HERE, PACKAGE, "__init__.py")
        spec: Any = importlib.util.spec_from_file_location(PACKAGE, path)
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
    sys.modules[PACKAGE].patch(module)


class TritonFinder:
    """Lets the other finders find Triton's modules, and patches each once it has loaded."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in WATCHED:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), None)
        if spec is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:
                    patch(module)

            loader.exec_module = load_and_patch
        return spec


def hand_over() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, TritonFinder())
# A .pth file may have imported Triton already.
for loaded in filter(None, map(sys.modules.get, WATCHED)):
    patch(loaded)
hand_over()
