"""The decorators of a pipeline file."""

from __future__ import annotations

import inspect
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, overload

from harness.cpp.declaring import CppGenerator, HalideLibrary
from harness.cpp.text import read_source
from harness.errors import BadInput
from harness.limits import MAX_VARIANTS

Size = Sequence[int] | Callable[..., Sequence[int]]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass(frozen=True)
class Code:
    """A user's function or class as text."""

    doc: str = ""
    source: str = ""
    file: str = ""
    line: int = 0

    @property
    def summary(self) -> str:
        """The docstring's first paragraph, on one line."""
        return " ".join(self.doc.split("\n\n")[0].split())

    @staticmethod
    def of(definition: Any) -> Code:
        doc = inspect.cleandoc(definition.__doc__ or "")
        try:
            lines, line = inspect.getsourcelines(definition)
        except (OSError, TypeError):  # Typed at a prompt, which keeps no source.
            return Code(doc)
        return Code(doc, textwrap.dedent("".join(lines)), inspect.getfile(definition), line)


@dataclass(frozen=True)
class Variant:
    """One schedule, with one value for each parameter that it sweeps."""

    name: str
    schedule: str
    code: Code = Code()
    params: dict[str, Any] = field(default_factory=dict)


class Reference(NamedTuple):
    function: Callable[..., Any]
    tolerance: float


class Algorithm:
    """A pipeline function and its schedules: what `@harness.pipeline` makes of a function."""

    def __init__(
        self,
        function: Any,
        size: Size | None = None,
        output_size: Size | None = None,
        time_size: Size | None = None,
        cache: int | None = None,
    ) -> None:
        self.function = function
        """Or a Generator class, or a `CppGenerator`."""
        self.size = size
        self.output_size = output_size
        self.time_size = time_size
        self.cache = cache
        self.packed: Any = None
        """In place of the function, the `PortablePipeline` of one that came already built."""
        self.library: HalideLibrary | None = None
        """What a CMake project makes of it."""
        self.variants: list[Variant] = []
        self.schedules: dict[str, Callable[..., Any]] = {}
        self.references: dict[str, Reference] = {}
        self.afresh: set[str] = set()
        """The schedules that discard what the pipeline schedules itself."""
        if isinstance(function, CppGenerator):
            self.name = function.name
            self.code = Code(function.doc, read_source(function.path), str(function.path), 1)
            return
        # `@hl.generator` returns an empty subclass of the class that the user wrote.
        written = function.__bases__[0] if isinstance(function, type) else function
        # A Generator with no name of its own is registered under its module's and its class's.
        name: str = getattr(function, "_halide_registered_name", function.__name__)
        self.name, self.code = name.removeprefix(f"{written.__module__}."), Code.of(written)

    @property
    def is_generator(self) -> bool:
        return isinstance(self.function, type | CppGenerator)

    @staticmethod
    def of_built(name: str, packed: object) -> Algorithm:
        algorithm = Algorithm(_nothing)
        algorithm.name, algorithm.code, algorithm.packed = name, Code(), packed
        return algorithm

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the pipeline function, as if it were not decorated."""
        return self.function(*args, **kwargs)

    @overload
    def schedule(self, function: _Function, /) -> _Function: ...

    @overload
    def schedule(self, /, **params: Any) -> Callable[[_Function], _Function]: ...

    def schedule(self, function: Any = None, /, **params: Any) -> Any:
        """Add a schedule: a function whose parameters name the Funcs and inputs that it wants.

        A keyword gives a value to the parameter of that name, of the schedule function or else
        of the pipeline. A list or range sweeps it: each combination is a variant.
        """
        if function is None:
            return lambda function: self.schedule(function, **params)
        name = function.__name__
        swept = {key: each for key, each in params.items() if isinstance(each, list | range)}
        count = math.prod(map(len, swept.values()))
        if not 0 < count <= MAX_VARIANTS:
            raise BadInput(
                f"{name} sweeps {count:,} variants. The limits are 1 and {MAX_VARIANTS}."
            )
        # A notebook cell that runs again replaces its schedule.
        self.variants = [variant for variant in self.variants if variant.schedule != name]
        self.schedules[name] = function
        self.afresh.discard(name)
        labelled = [zip(_labels(values), values, strict=True) for values in swept.values()]
        for combination in itertools.product(*labelled):
            labels, chosen = [name], dict(params)
            for key, (label, value) in zip(swept, combination, strict=True):
                labels.append(f"{key}={label}")
                chosen[key] = value
            self.variants.append(Variant(",".join(labels), name, Code.of(function), chosen))
        return function

    def reschedule(self, function: Any = None, /, **params: Any) -> Any:
        """Like `schedule`, but the function gets the Funcs with no schedule, whatever the pipeline
        itself gave them.
        """
        if function is None:
            return lambda function: self.reschedule(function, **params)
        self.schedule(function, **params)
        self.afresh.add(function.__name__)
        return function

    def reference(self, function: Any = None, /, *, tolerance: float = 0) -> Any:
        """Add a function that computes the outputs without Halide, for `compare` to run.

        It takes inputs as numpy arrays and parameters, by name. `tolerance` is an absolute one.
        """
        if function is None:
            return lambda function: self.reference(function, tolerance=tolerance)
        if not (callable(function) and isinstance(tolerance, int | float) and tolerance >= 0):
            raise BadInput("Give a tolerance of 0 or more by name, as in .reference(tolerance=1).")
        self.references[function.__name__] = Reference(function, tolerance)
        return function


def _nothing() -> None:
    pass


def _labels(values: Sequence[Any]) -> list[str]:
    """A name for each value of a sweep, which is the same in every process.

    Where the values have no such names that tell them apart, as with lambdas, they are numbered.
    """
    labels = [_spell(value) for value in values]
    unstable = any(isinstance(value, set | frozenset) for value in values)
    if unstable or len(set(labels)) < len(labels) or any(map(_ADDRESS.search, labels)):
        return [str(number) for number in range(1, len(values) + 1)]
    return labels


def _spell(value: Any) -> str:
    if isinstance(value, tuple):
        separator = "_" if _ADDRESS.search(str(value)) else "x"
        return separator.join(map(_spell, value))
    text = str(value).removeprefix("TailStrategy.")
    if not _ADDRESS.search(text):
        return text
    if callable(getattr(value, "name", None)):  # A Var or an RVar.
        return str(value.name())
    name: str = getattr(value, "__name__", "")
    return name if name.isidentifier() else text


def pipeline(
    function: Callable[..., Any] | CppGenerator | None = None,
    /,
    *,
    size: Size | None = None,
    output_size: Size | None = None,
    time_size: Size | None = None,
    cache: int | None = None,
) -> Any:
    """Declare a function that returns Halide Funcs, or a Generator, as a pipeline.

    `size` is the size to trace at, which the function may take as its arguments. `output_size`
    is the output's, where that differs, as for a histogram. `time_size` is what `compare` times.
    Each may be a function of the pipeline's parameters. `cache` is the simulated cache's size
    in bytes: a small picture needs a small one to show what a real image does to a real cache.
    """

    def declare(function: Callable[..., Any] | CppGenerator) -> Algorithm:
        return Algorithm(function, size, output_size, time_size, cache)

    if function is not None and not (callable(function) or isinstance(function, CppGenerator)):
        raise BadInput(f"Give the size by name: @harness.pipeline(size={function!r}).")
    return declare(function) if function else declare
