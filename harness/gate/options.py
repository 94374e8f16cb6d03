"""The options that a baseline keeps from `accept`, until a command gives others."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.cpp.declaring import words_of
from harness.errors import BadInput
from harness.files import relative_path
from harness.gate.baselines import Baseline
from harness.gate.folders import BaselineFolder
from harness.runs.requests import build_request
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Sweeps

_FLAGS = {
    **{"size": "--size", "time_size": "--time-size", "params": "--param", "sweeps": "--sweep"},
    **{"inputs": "--input", "input_sizes": "--input-size", "target": "--target"},
}
"""By their fields in a Request. A baseline's fields have `given_` in front."""
_HERE = "$BASELINES/"
_PATH_FLAG = re.compile(r"(-I|-L|-isystem|-iquote|-idirafter|-include|@|)(.+)")


class Options:
    def __init__(self, request: Request, inputs: Mapping[str, Any]) -> None:
        """`inputs` are the request's as the user gave them, so that a baseline can name files."""
        if request.target and "host" in request.target.split("-"):
            raise BadInput(
                f"The target {request.target} is another on each machine, so a baseline cannot "
                "guard it. Spell it out, as in x86-64-linux-avx2."
            )
        self._request = replace(request, params={n: str(v) for n, v in request.params.items()})
        self._files = {
            name: Path(given).expanduser()
            for name, given in inputs.items()
            if isinstance(given, str | os.PathLike)
        }

    def for_baseline(
        self, variant: VariantRef, folder: BaselineFolder, sweeps: Sweeps
    ) -> tuple[Request, dict[str, Any]]:
        """How to run a variant, and the fields of its baseline that record this."""
        old = folder.baselines.get(folder.path_of(variant))
        others = (each for each in folder.baselines.values() if each.pipeline == variant.pipeline)
        like = old or next(others, None)
        request = replace(self._request, sweeps=sweeps).without(variant.origin.params_of_others)
        given = {name: getattr(request, name) for name in _FLAGS}
        given["inputs"] = {n: relative_path(file, folder.path) for n, file in self._files.items()}
        given["target"] = request.target or (like and like.given_target)
        given |= _kept(old, request) if old else {}
        files = {name: folder.path.resolve() / file for name, file in given["inputs"].items()}
        arrays = request.inputs or build_request(inputs=files).inputs
        request = replace(replace(request, **given), inputs=arrays, portable=True)
        request = with_cxxflags(request, like, folder)
        flags = (request.cxxflags or words_of("CXXFLAGS")) if variant.origin.takes_cxxflags else []
        given["cxxflags"] = [_portable(flag, folder) for flag in flags]
        return request, {f"given_{name}": value for name, value in given.items()}

    def kept_by(self, old: Baseline) -> str:
        """The options that can go out of date, and that only the baseline gives."""
        kept = _kept(old, self._request)
        flags = [_FLAGS[name] for name in ("params", "inputs", "input_sizes") if name in kept]
        if old.given_cxxflags and "CXXFLAGS" not in os.environ:
            flags.append("$CXXFLAGS")
        return " and ".join(flags)

    def arguments(self) -> list[str]:
        """The command's own, as they are typed."""
        words = []
        for field, flag in _FLAGS.items():
            given = self._files if field == "inputs" else getattr(self._request, field) or {}
            for name, value in given.items() if isinstance(given, dict) else [("", given)]:
                words += [flag, f"{name}={_typed(value)}".removeprefix("=")]
        return words


def _kept(old: Baseline, request: Request) -> dict[str, Any]:
    """What a baseline has and the command lacks. Sweeps are settled as schedules are listed."""
    lacking = (name for name in _FLAGS if name != "sweeps" and not getattr(request, name))
    return {name: value for name in lacking if (value := getattr(old, f"given_{name}"))}


def _typed(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return ",".join(value) if isinstance(value, list) else str(value)


def with_cxxflags(request: Request, old: Baseline | None, folder: BaselineFolder) -> Request:
    """Those that a baseline remembers, unless $CXXFLAGS is set."""
    if not old or "CXXFLAGS" in os.environ:
        return request
    here = f"{folder.path.resolve()}/"
    return replace(request, cxxflags=tuple(f.replace(_HERE, here) for f in old.given_cxxflags))


def _portable(flag: str, folder: BaselineFolder) -> str:
    """A path into the project starts at the baselines' folder. One such as /usr/include stays."""
    if not (found := _PATH_FLAG.fullmatch(flag)) or not (path := Path(found[2])).exists():
        return flag
    homes = Path.cwd(), folder.path.resolve().parent
    if path.is_absolute() and not any(map(path.is_relative_to, homes)):
        return flag
    return found[1] + _HERE + relative_path(path, folder.path)


def replaced_options(old: Baseline, new: Baseline) -> str:
    """A remark, if a baseline's parameters or flags gave way to others."""

    def spelled(baseline: Baseline) -> str:
        words = [f"--param {name}={value}" for name, value in sorted(baseline.given_params.items())]
        if baseline.given_cxxflags:
            words.append(f"CXXFLAGS={shlex.quote(' '.join(baseline.given_cxxflags))}")
        return " ".join(words) or "no parameters or flags"

    if spelled(old) == spelled(new):
        return ""
    return (
        f"Its baseline had {spelled(old)}, and this run has {spelled(new)}. A baseline guards "
        "only one of those. For both, use --sweep, other --baselines or a CMake build folder."
    )
