"""Where a pipeline is defined, and what can be said of it without running Halide."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from harness.cpp import declaring
from harness.errors import BadInput, unknown_name
from harness.schedule.directives import Plan
from harness.spec.declare import Code, Variant

AUTOSCHEDULERS = ("Mullapudi2016", "Adams2019", "Li2018", "Anderson2021")
AUTO_PREFIX = "auto:"
SUFFIXES = (".py", *declaring.SUFFIXES, ".hlpipe", declaring.PROJECT_FILE)
"""Of the files that hold pipelines."""


@dataclass(frozen=True)
class Origin:
    """Enough for a worker to find a pipeline."""

    path: Path | None = None
    name: str | None = None
    pickled: bytes | None = field(default=None, repr=False)
    """A pipeline from a notebook cell or a script, which has no file to load."""
    build: Path | None = None
    """The build folder of the CMake project whose file is `path`."""

    # Listing a file finds out the rest.
    library: declaring.HalideLibrary | None = field(default=None, compare=False, repr=False)
    takes_cxxflags: bool = field(default=False, compare=False)
    params_of_others: frozenset[str] = field(default=frozenset(), compare=False)
    """Those of a command's parameters that are only for other Generators of the file."""


@dataclass(frozen=True)
class VariantRef:
    """Enough for a worker to find one variant of one pipeline."""

    origin: Origin
    name: str
    plan: Plan | None = field(default=None, kw_only=True, repr=False)
    """A schedule in place of its own, and of any that the pipeline gives itself."""
    reference: str = field(default="", kw_only=True)
    """A reference function to run on this variant's inputs, in its place."""
    slack: float = field(default=0, kw_only=True)
    """The absolute difference that the reference is allowed."""

    @property
    def pipeline(self) -> str:
        return self.origin.name or ""

    @property
    def title(self) -> str:
        return f"{self.pipeline} / {self.name}"

    @property
    def target(self) -> str | None:
        """What its CMake project builds it for."""
        if not (library := self.origin.library):
            return None
        named = (each for each in library.targets if f"target={each}" in self.name.split(","))
        return next(named, library.targets[0])


@dataclass(frozen=True)
class PipelineInfo:
    """A pipeline and its schedules, as a worker found them."""

    name: str
    origin: Origin
    code: Code
    module_doc: str
    variants: list[Variant]
    params: dict[str, str]
    """The parameters that `--param` can set, with their defaults."""
    references: dict[str, float]
    """The tolerance of each reference function."""

    def has(self, name: str) -> bool:
        return any(name in (variant.name, variant.schedule) for variant in self.variants)

    def select(self, names: list[str] | None) -> list[Variant]:
        """The variants that `-s` names, in its order. A swept schedule stands for all of its."""
        chosen: dict[str, Variant] = {}
        automatic = [automatic_variant(name) for name in AUTOSCHEDULERS]
        for name in names or ():
            known = [*self.variants, *automatic]
            found = [variant for variant in known if name in (variant.name, variant.schedule)]
            if not found:
                choices = [variant.name if "," in name else variant.schedule for variant in known]
                raise unknown_name(f"schedule of {self.name} named", name, dict.fromkeys(choices))
            chosen |= {variant.name: variant for variant in found}
        return list(chosen.values()) or self.variants


def automatic_variant(autoscheduler: str) -> Variant:
    name = AUTO_PREFIX + autoscheduler
    return Variant(name, name, Code(f"The schedule that the {autoscheduler} autoscheduler chose."))


def gallery_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    installed = package / "_gallery"
    return installed if installed.is_dir() else package.parent / "pipelines"


def gallery_names() -> list[str]:
    return sorted(path.stem for path in gallery_folder().glob("[!_]*.py"))


def gallery_name(file: Path) -> str | None:
    in_gallery = file.resolve().parent == gallery_folder() and file.suffix == ".py"
    return file.stem if in_gallery else None


def names_pipeline(text: str) -> bool:
    """Whether an argument has the form of a pipeline, as opposed to a trace file."""
    is_file = text.endswith(SUFFIXES) or any(f"{suffix}:" in text for suffix in SUFFIXES)
    return is_file or text in gallery_names() or _in_build(text) is not None


def _in_build(text: str) -> Origin | None:
    """Read `build` or `build:name`."""
    for folder, _, name in ((text, "", ""), text.rpartition(":")):
        build = Path(folder).expanduser().absolute()
        if folder and (build / declaring.CACHE_FILE).is_file():
            project = declaring.source_folder(build) / declaring.PROJECT_FILE
            if not project.is_file():
                raise BadInput(f"{folder} was configured from {project}, which is gone.")
            return Origin(project, name or None, build=build)
    return None


def find_origin(text: str) -> Origin:
    """Read `blur`, `my.py` or `my.py:blur`, or the same with another kind of file."""
    if text in gallery_names():
        return Origin(gallery_folder() / f"{text}.py")
    if origin := _in_build(text):
        return origin
    if not names_pipeline(text):
        if Path(text).exists():
            raise BadInput(
                f"{text} is not a pipeline: give a gallery name, a .py, .cpp or .hlpipe file, or a "
                "configured CMake build folder."
            )
        raise unknown_name("gallery pipeline", text, gallery_names())
    file, name = (text, "") if text.endswith(SUFFIXES) else text.rsplit(":", 1)
    path = Path(file).expanduser()
    if not path.is_file():
        raise BadInput(f"There is no file {file}.")
    return Origin(path.absolute(), name or None)
