"""The options that several commands share."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from harness.errors import BadInput, unknown_name
from harness.limits import Limits
from harness.runs.requests import build_request
from harness.scene.style import FORMATS, Style
from harness.scene.theme import THEMES, VIEWS
from harness.spec.params import parse_size
from harness.spec.request import Request

PIPELINE_HELP = "a gallery name, a .py, .cpp or .hlpipe file, a CMake build folder, or FILE:name"
_Value = TypeVar("_Value")


def _checked(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """Have argparse say which option a bad value was given to."""

    def parse_option(text: str) -> _Value:
        try:
            return parse(text)
        except BadInput as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parse_option


def _amount(text: str, base: int) -> int:
    found = re.fullmatch(
        r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?\s*", text.lower().replace("_", "")
    )
    number = round(float(found[1][:30]) * base ** " kmgt".index(found[2] or " ")) if found else 0
    if number < 1:
        raise BadInput(f"'{text}' is not a positive amount, such as 512, 32k or 4M.")
    return number


_byte_count = _checked(lambda text: _amount(text, 1024))
_count = _checked(lambda text: _amount(text, 1000))
_size = _checked(parse_size)


def number_from_zero(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 up.")


@_checked
def seconds(text: str) -> float:
    if not re.fullmatch(r"\d{0,7}\.?\d+s?", text) or not float(text.removesuffix("s")):
        raise BadInput(f"'{text}' is not a positive number of seconds.")
    return float(text.removesuffix("s"))


def _formats(text: str) -> list[str]:
    formats = [each.strip(" .").lower() for each in text.split(",")]
    for format in formats:
        if format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
    return list(dict.fromkeys(formats))


class _AddFormats(argparse.Action):
    """A repeated option adds to the formats that were given, but not to the default ones."""

    def __call__(self, _: object, options: argparse.Namespace, added: Any, *__: object) -> None:
        earlier = [] if options.format is self.default else options.format
        options.format = list(dict.fromkeys([*earlier, *added]))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise BadInput(f"'{text}' is not of the form name=value.")
    return name.strip(), value.strip()


def _sweep(text: str) -> tuple[str, list[str]]:
    name, listed = _assignment(text)
    values = [value.strip() for value in listed.split(",")]
    if not all(values):
        raise BadInput(f"'{text}' lacks a value. Write them as in {name}=4,8,16.")
    return name, values


def _input(text: str) -> tuple[str, str]:
    return ("", text) if "=" not in text or Path(text).exists() else _assignment(text)


def _input_size(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, size = text.rpartition("=")
    return name.strip(), parse_size(size.strip())


_OPTIONS: dict[str, dict[str, Any]] = {
    "pipeline": {"metavar": "PIPELINE", "help": PIPELINE_HELP},
    "--time-size": {
        "type": _size,
        "metavar": "SIZE",
        "help": "the real size (default: the pipeline's own, or about a million points)",
    },
    "--encoding": {
        "choices": ("binary", "text"),
        "default": "binary",
        "help": "how Halide writes the trace (default: %(default)s)",
    },
    "--cache": {
        "type": _byte_count,
        "metavar": "BYTES",
        "help": "the simulated cache's size (default: the pipeline's own, or 32k)",
    },
    "--tolerance": {
        "type": number_from_zero,
        "help": "relative, for floats (default: as much as their rounding is measured to be)",
    },
    "--run": {"type": _count, "metavar": "N", "help": "only this run of a saved trace, from 1"},
    "--json": {"action": "store_true", "help": "print the result as JSON"},
}
_ALIASES = {"--cache": ["--cache-size"]}


def add(parser: argparse._ActionsContainer, *names: str) -> None:
    """Add some of the options that belong to no group."""
    for name in names:
        parser.add_argument(name, *_ALIASES.get(name, ()), **_OPTIONS[name])


def add_building(parser: argparse.ArgumentParser, schedules: str = "all") -> None:
    group = parser.add_argument_group("building the pipeline")
    group.add_argument(
        "-s",
        "--schedule",
        action="append",
        metavar="NAME",
        help=f"a schedule, or an autoscheduler such as auto:Adams2019 (default: {schedules})",
    )
    group.add_argument("--size", type=_size, help="as in 32x32 (default: its own)")
    for flag, parse, form, meaning in (
        ("--input", _input, "[NAME=]FILE", "a picture or .npy file for the first or named input"),
        ("--input-size", _input_size, "[NAME=]SIZE", "an input's shape at the real size"),
        ("--param", _assignment, "NAME=VALUE", "a parameter, a GeneratorParam or a scalar input"),
        ("--sweep", _sweep, "NAME=A,B", "a variant of each schedule for each value of a parameter"),
    ):
        group.add_argument(flag, action="append", type=_checked(parse), metavar=form, help=meaning)
    group.add_argument(
        "--target", help="what the schedule is written for, as in arm-64-android (default: host)"
    )


def add_output(parser: argparse.ArgumentParser, formats: str, out: str | None, where: str) -> None:
    parser.add_argument(
        "--format",
        action=_AddFormats,
        type=_checked(_formats),
        default=formats,
        help=f"any of {','.join(FORMATS)} (default: {formats})",
    )
    parser.add_argument("--out", type=Path, default=out, metavar="DIR", help=where)


def add_style(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the picture")
    group.add_argument("--view", choices=VIEWS, default="values", help="what colours the cells")
    group.add_argument("--theme", choices=list(THEMES), default="dark")
    group.add_argument("--func", action="append", metavar="NAME", help="draw only these Funcs")
    group.add_argument(
        "--axes", metavar="X,Y[,C]", help="the dimensions to draw across, down and as colour"
    )
    group.add_argument("--frames", type=_count, metavar="N", help="how many frames the file has")
    group.add_argument(
        "--frame-size", type=_size, metavar="WxH", help="in pixels (default: 1280x720)"
    )
    group.add_argument("--font", type=Path, metavar="TTF", help="a font for other scripts")


def add_limits(parser: argparse.ArgumentParser, values: int | None = None) -> None:
    default, group = Limits(), parser.add_argument_group("limits")
    group.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="for each of building, compiling and running (default: 60, 180 and 300)",
    )
    for flag, kind, value, meaning in (
        ("--max-bytes", _byte_count, default.trace_bytes, "of a trace"),
        ("--max-points", _count, default.points, "in one run"),
        ("--max-runs", _count, default.runs, "read from a trace or program"),
        ("--max-values", _count, values, "loaded or stored, after which a run is cut"),
    ):
        shown = "no limit" if value is None else f"{value:,}"
        group.add_argument(
            flag, type=kind, default=value, metavar="N", help=f"{meaning} (default: {shown})"
        )


def request_of(options: argparse.Namespace) -> Request:
    """The command's options as one object. Those that it does not have keep their defaults."""
    given = vars(options)
    inputs = _dictionary(given.get("input") or (), "file", "--input a=one.png --input b=two.png")
    sizes = _dictionary(given.get("input_size") or (), "size", "--input-size weights=3x3")
    sweeps: dict[str, list[str]] = {}
    for name, values in given.get("sweep") or ():
        sweeps.setdefault(name, []).extend(values)
    limits = Limits(
        options.max_bytes, options.max_points, options.max_runs, options.max_values, options.timeout
    )
    return build_request(
        given.get("schedule"),
        given.get("size"),
        dict(given.get("param") or ()),
        inputs,
        limits,
        sweeps=sweeps,
        input_sizes=sizes,
        target=given.get("target"),
        encoding=given.get("encoding", "binary"),
        cache=given.get("cache"),
        timed=not given.get("no_time"),
        time_size=given.get("time_size"),
        tolerance=given.get("tolerance"),
    )


def _dictionary(pairs: Sequence[tuple[str, _Value]], what: str, example: str) -> dict[str, _Value]:
    if len(dict(pairs)) < len(pairs):
        raise BadInput(f"Say which input each {what} is for, as in {example}.")
    return dict(pairs)


def style_of(options: argparse.Namespace) -> Style:
    return Style(
        frame_size=options.frame_size or Style.frame_size,
        frames=options.frames,
        theme=options.theme,
        view=options.view,
        funcs=[name.strip() for names in options.func or () for name in names.split(",")],
        font=options.font,
        axes=[axis.strip() for axis in options.axes.split(",")] if options.axes else [],
    )
