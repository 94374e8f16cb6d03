"""Gets a pipeline that was handed over as an object to a worker."""

from __future__ import annotations

import copyreg
import inspect
import pickle
from pathlib import Path
from typing import Any

from harness.errors import BadInput
from harness.schedule.names import is_numbered
from harness.spec.declare import Algorithm
from harness.spec.origin import Origin

_MOST_VARS = 10**6  # A larger number is part of a name that the user gave.


def origin_of(algorithm: Algorithm) -> Origin:
    """Its file if a worker can find all of it there. Otherwise, as from a notebook, a pickle."""
    import cloudpickle
    import halide as hl

    functions = [algorithm.function, *algorithm.schedules.values()]
    functions += [each.function for each in algorithm.references.values()]
    module = inspect.getmodule(algorithm.function)
    if module and module.__name__ != "__main__" and getattr(module, "__file__", None):
        at_top_level = any(value is algorithm for value in vars(module).values())
        if at_top_level and all(
            each.__module__ == module.__name__ and "<locals>" not in each.__qualname__
            for each in functions[1:]
        ):
            return Origin(Path(str(module.__file__)).absolute(), algorithm.name)

    copyreg.pickle(hl.Var, lambda var: (_var, (var.name(),)))
    copyreg.pickle(hl.Type, lambda kind: (_type, (int(kind.code()), kind.bits(), kind.lanes())))
    try:
        return Origin(pickled=cloudpickle.dumps(algorithm))
    except (TypeError, pickle.PicklingError) as error:
        raise BadInput(
            f"{algorithm.name} cannot be sent to a worker process: {error}. Vars and Types may "
            "be globals. Make Funcs, RDoms, Params and Buffers inside the pipeline function."
        ) from error


def _var(name: str) -> Any:
    """Halide numbers unnamed Vars from v0 in each process, so use up those as far as this one."""
    import halide as hl

    while is_numbered(name) and int(hl.Var().name()[1:]) < int(name[1:]) < _MOST_VARS:
        pass
    return hl.Var(name)


def _type(code: int, bits: int, lanes: int) -> Any:
    import halide as hl

    return hl.Type(hl.TypeCode(code), bits, lanes)
