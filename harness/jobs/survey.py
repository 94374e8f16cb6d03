"""Makes schedules as data: has an autoscheduler write one, or tells a search what it needs."""

from __future__ import annotations

import inspect
import sys

import halide as hl

from harness.errors import BadInput
from harness.jobs.kinds import SLOW_COMPILE_FILE, AutoscheduleJob, DesignJob, Survey, SurveyJob
from harness.jobs.workbench import Workbench
from harness.schedule.calls import DEFINE
from harness.schedule.design import for_advice
from harness.schedule.directives import Plan
from harness.sources.building import Built
from harness.sources.layouts import guessed_values, planned_layouts
from harness.sources.plans import autoschedule, outline_of
from harness.spec.declare import Algorithm, Variant
from harness.spec.origin import AUTO_PREFIX
from harness.subject.anatomy import read_anatomy
from harness.subject.schedule_reading import read_schedule


def run_autoscheduler(job: AutoscheduleJob, bench: Workbench) -> Plan:
    name = job.variant.name.removeprefix(AUTO_PREFIX).partition(",")[0]
    library = job.variant.origin.library
    settings = library.autoscheduler_params if library and library.autoscheduler == name else None
    built = bench.build()
    # Nothing is compiled here, so the usual advice on inlining would mislead.
    (bench.folder / SLOW_COMPILE_FILE).write_text(f"\n{name} had not ended its search.", "utf-8")
    return autoschedule(built, name, settings)


def design(job: DesignJob, bench: Workbench) -> list[Plan]:
    built = bench.build(to_run=False)
    anatomy = read_anatomy(built.subject, built.names, built.target, guessed_values(built))
    return [Plan(each, outline_of(built.subject)) for each in for_advice(anatomy)]


def survey(job: SurveyJob, bench: Workbench) -> Survey:
    built, algorithm = bench.build(to_run=False), bench.algorithm
    assert algorithm is not None
    if built.subject.for_gpu or built.target.has_gpu_feature() or bench.targets.foreign:
        raise BadInput(
            "tune measures each step, so it needs a schedule for this machine's CPU. For a GPU or "
            "another target, `halide-viz stats --real` says what to try."
        )
    plan = Plan(tuple(read_schedule(built.subject.pipeline)), outline_of(built.subject))
    strides = ([*map(abs, each.strides)] for each in planned_layouts(built))
    orders = (sorted(range(len(each)), key=each.__getitem__) for each in strides)
    found = Survey(built.size, plan, sorted(orders))
    if job.variant.plan is None:
        return found
    anatomy = read_anatomy(built.subject, built.names, built.target, guessed_values(built))
    found = found._replace(anatomy=anatomy, names=built.names)
    if built.names.language == "cpp":
        return found
    opening = _opening(algorithm, job.variant.name, built)
    return found._replace(offered=built.offered, opening=opening)


def _opening(algorithm: Algorithm, variant: str, built: Built) -> str:
    """The decorator, after whatever the pipeline's module lacks for it."""
    function = algorithm.function
    written = function.__bases__[0] if isinstance(function, type) else function
    module = vars(sys.modules.get(written.__module__, sys))
    lines = [] if module.get("hl") is hl else ["import halide as hl"]
    declared = {each.name: name for name, each in module.items() if isinstance(each, Algorithm)}
    owner = declared.get(algorithm.name)
    if not owner:  # A bare Generator.
        owner, bare = f"{algorithm.name}_pipeline", written.__name__
        lines += ["import harness", "", f"{owner} = harness.pipeline({bare})"]
    own = next((each for each in algorithm.variants if each.name == variant), Variant("", ""))
    taken = inspect.signature(algorithm.schedules[own.schedule]).parameters if own.name else {}
    params = ", ".join(f"{n}={each!r}" for n, each in own.params.items() if n not in taken)
    verb = (
        "schedule" if all(call.method == DEFINE for call in built.observed.calls) else "reschedule"
    )
    if not algorithm.schedules:  # A first schedule function would take this one's place.
        lines += ["", ""] if lines else []
        lines += [f"@{owner}.schedule", "def default():", '    """As it was before tuning."""']
    blank = ["", ""] if lines else []
    return "\n".join([*lines, *blank, f"@{owner}.{verb}" + (f"({params})" if params else "")])
