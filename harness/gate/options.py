"""The options that a baseline keeps from `accept`, until a command gives others."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import BadInput
from harness.files import relative_path
from harness.gate.baselines import Baseline
from harness.gate.folders import BaselineFolder
from harness.runs.requests import build_request
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Sweeps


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
        params = {name: str(value) for name, value in request.params.items()}
        request = replace(request, params=params, sweeps=sweeps, portable=True)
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
            "given_sweeps": sweeps,
            "given_inputs": files,
            "given_input_sizes": request.input_sizes,
            "given_target": request.target,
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
