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

_HERE = "$BASELINES/"
_PATH_FLAG = re.compile(r"(-I|-L|-isystem|-iquote|-idirafter|-include|@|)(.+)")


class Options:
    def __init__(self, request: Request, inputs: Mapping[str, Any]) -> None:
        if request.target and "host" in request.target.split("-"):
            raise BadInput(
                f"The target {request.target} is another on each machine, so a baseline cannot "
                "guard it. Spell it out, as in x86-64-linux-avx2."
            )
        self._request = request
        self._files = {
            name: Path(given).expanduser()
            for name, given in inputs.items()
            if isinstance(given, str | os.PathLike)
        }

    def for_baseline(
        self, variant: VariantRef, folder: BaselineFolder, sweeps: Sweeps
    ) -> tuple[Request, dict[str, Any]]:
        """How to run a variant, and the fields of its baseline that record this."""
        request, old = self._request, folder.baselines.get(folder.path_of(variant))
        others = (each for each in folder.baselines.values() if each.pipeline == variant.pipeline)
        if like := old or next(others, None):
            request = replace(request, target=request.target or like.given_target)
        request = replace(request, sweeps=sweeps).without(variant.origin.params_of_others)
        params = {name: str(value) for name, value in request.params.items()}
        request = with_cxxflags(replace(request, params=params, portable=True), like, folder)
        flags = (request.cxxflags or words_of("CXXFLAGS")) if variant.origin.takes_cxxflags else []
        files = {name: relative_path(file, folder.path) for name, file in self._files.items()}
        if old:
            request = replace(
                request,
                size=request.size or tuple(old.given_size or ()) or None,
                time_size=request.time_size or tuple(old.given_time_size or ()) or None,
                params=params or old.given_params,
                input_sizes=request.input_sizes or old.given_input_sizes,
            )
        if old and not request.inputs:
            files = old.given_inputs
            paths = {name: folder.path.resolve() / file for name, file in files.items()}
            request = replace(request, inputs=build_request(inputs=paths).inputs)
        return request, {
            "given_size": request.size and [*request.size],
            "given_time_size": request.time_size and [*request.time_size],
            "given_params": request.params,
            "given_sweeps": request.sweeps,
            "given_inputs": files,
            "given_input_sizes": request.input_sizes,
            "given_target": request.target,
            "given_cxxflags": [_portable(flag, folder) for flag in flags],
        }

    def kept_by(self, old: Baseline) -> str:
        """The options that can go out of date, and that only the baseline gives."""
        flags = []
        if old.given_params and not self._request.params:
            flags.append("--param")
        if old.given_inputs and not self._request.inputs:
            flags.append("--input")
        if old.given_input_sizes and not self._request.input_sizes:
            flags.append("--input-size")
        if old.given_cxxflags and "CXXFLAGS" not in os.environ:
            flags.append("$CXXFLAGS")
        return " and ".join(flags)

    def arguments(self) -> list[str]:
        """The command's own, as they are typed."""
        request, words = self._request, []
        for flag, size in (("--size", request.size), ("--time-size", request.time_size)):
            if size:
                words += [flag, "x".join(map(str, size))]
        for name, value in request.params.items():
            words += ["--param", f"{name}={value}"]
        for name, values in request.sweeps.items():
            words += ["--sweep", f"{name}={','.join(values)}"]
        for name, file in self._files.items():
            words += ["--input", f"{name}={file}" if name else str(file)]
        for name, shape in request.input_sizes.items():
            words += ["--input-size", f"{name}={'x'.join(map(str, shape))}".removeprefix("=")]
        if request.target:
            words += ["--target", request.target]
        return words


def with_cxxflags(request: Request, old: Baseline | None, folder: BaselineFolder) -> Request:
    """Those that a baseline remembers, unless $CXXFLAGS is set."""
    if not old or "CXXFLAGS" in os.environ:
        return request
    here = f"{folder.path.resolve()}/"
    return replace(
        request, cxxflags=tuple(each.replace(_HERE, here) for each in old.given_cxxflags)
    )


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
