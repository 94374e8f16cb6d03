"""See, compare and teach Halide schedules. `docs/python.md` describes these names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.analysis.figures import Figures as Figures
    from harness.comparison.comparing import compare as compare
    from harness.comparison.result import Comparison as Comparison
    from harness.cpp.declaring import cpp_generator as cpp_generator
    from harness.errors import BadInput as BadInput
    from harness.errors import HarnessError as HarnessError
    from harness.errors import InternalError as InternalError
    from harness.errors import PipelineFailed as PipelineFailed
    from harness.gate.checking import accept as accept
    from harness.gate.checking import check as check
    from harness.gate.verdicts import Verdicts as Verdicts
    from harness.limits import Limits as Limits
    from harness.runs.run import Run as Run
    from harness.runs.run import load as load
    from harness.runs.tracing import run as run
    from harness.scene.style import Style as Style
    from harness.spec.declare import pipeline as pipeline
    from harness.spec.images import image as image
    from harness.tuning.result import Tuning as Tuning
    from harness.tuning.tuner import tune as tune
    from harness.tutorial.site import Tutorial as Tutorial
    from harness.tutorial.site import build_tutorial as build_tutorial

# Imported on first use: a worker needs only `pipeline` and `image`, and should start at once.
_HOMES = {
    "Figures": "analysis.figures",
    "Run": "runs.run",
    "load": "runs.run",
    "run": "runs.tracing",
    "compare": "comparison.comparing",
    "tune": "tuning.tuner",
    "Tuning": "tuning.result",
    "accept": "gate.checking",
    "check": "gate.checking",
    "Comparison": "comparison.result",
    "Verdicts": "gate.verdicts",
    "build_tutorial": "tutorial.site",
    "Tutorial": "tutorial.site",
    "BadInput": "errors",
    "HarnessError": "errors",
    "InternalError": "errors",
    "PipelineFailed": "errors",
    "Limits": "limits",
    "Style": "scene.style",
    "pipeline": "spec.declare",
    "image": "spec.images",
    "cpp_generator": "cpp.declaring",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute '{name}'")
    return getattr(importlib.import_module(f"harness.{_HOMES[name]}"), name)
