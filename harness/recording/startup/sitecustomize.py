"""Python runs this as it starts, in every process of a recorded program.

It waits for the program to import Halide, and then has `harness.recording.intercepting` wrap it.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_HERE = Path(__file__).parent


class _HalideWatcher:
    """It stays until Halide is imported, since a script may first ask whether that is there."""

    _is_asking = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "halide" or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: ModuleType) -> None:
                sys.meta_path.remove(self)
                execute(module)
                _wrap()

            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec


def _wrap() -> None:
    """Import our code from our own installation, and leave no sign of it on the program's path."""
    path, theirs = sys.path[:], {name: sys.modules.pop(name) for name in _modules_of("harness")}
    sys.path.insert(0, str(_HERE.parents[2]))
    try:
        importlib.import_module("harness")
        sys.path[:] = path
        intercepting = importlib.import_module("harness.recording.intercepting")
        intercepting.intercept(Path(os.environ["HALIDE_VIZ_JOURNAL"]))
        _restore_environment()
    except Exception as error:  # Another Python or Halide: the plain trace still works.
        print(f"halide-viz: recording Halide's own trace only ({error!r}).", file=sys.stderr)
    finally:
        sys.path[:] = path
        for name in _modules_of("harness"):
            del sys.modules[name]
        sys.modules.update(theirs)


def _restore_environment() -> None:
    """A worker traces this script's pipelines, so Halide need not."""
    for name, (theirs, ours) in json.loads(os.environ["HALIDE_VIZ_CHANGED"]).items():
        if os.environ.get(name) == ours:
            del os.environ[name]
            os.environ.update({} if theirs is None else {name: theirs})


def _modules_of(package: str) -> list[str]:
    return [name for name in sys.modules if name.partition(".")[0] == package]


def _run_the_shadowed_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != _HERE]
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, _HalideWatcher())
_run_the_shadowed_sitecustomize()
