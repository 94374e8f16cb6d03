"""Gets `cpp/recorder.cpp` into a C++ program, and finds the lines of source behind its runs."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.cpp import compiling, sightings
from harness.cpp.reading import Sighting
from harness.errors import BadInput
from harness.recording.journal import Entry, Journal
from harness.schedule.calls import FileLine

_COMPILES = re.compile(r"_ZN6Halide\d+(?:Func|Pipeline)\d+(?:compile_jit|infer_input_bounds)E\w+")
_NOT_THE_PROGRAMS = re.compile(r"/(usr/)?lib(64)?/.*|.*/(libHalide[^/]*|recorder\.so)")
_Stack = Sequence[tuple[str, int]]
"""A file and an address in it for each frame, innermost first. The program's own file is ""."""


def environment_for(program: str, folder: Path) -> dict[str, str]:
    """Raises BadInput with the reason, if the program cannot have the recorder."""
    if sys.platform != "linux":
        raise BadInput("halide-viz can get into a C++ program only on Linux")
    linked = sightings.binutils("ldd", shutil.which(program) or program)
    if not (found := re.search(r"libHalide\S* => (.*) \(", linked)):
        raise BadInput(f"{Path(program).name} does not itself link a shared Halide")
    halide = Path(found[1]).resolve()
    header = halide.parents[1] / "include/HalideRuntime.h"
    text = header.read_text(errors="replace") if header.exists() else ""
    if not (".so.21" in halide.name or "#define HALIDE_VERSION_MAJOR 21\n" in text):
        raise BadInput(f"{halide} is not of Halide 21")
    compilers = (f"COMPILER({each})" for each in _COMPILES.findall(sightings.halide_symbols()))
    flags = sightings.watching_flag(), f"-DCOMPILERS={' '.join(compilers)}"
    # It is linked to no Halide, since it must use the program's.
    recorder = compiling.own_library("recorder.cpp", flags, ["-ldl"], folder)
    (folder / "seen").touch()
    theirs = os.environ.get("LD_PRELOAD", "")
    return {
        "LD_PRELOAD": f"{theirs} {recorder}",
        "HALIDE_VIZ_THEIR_PRELOAD": theirs,
        # AddressSanitizer would refuse to start behind another library.
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
    }


def with_lines(entries: Sequence[Entry], journal: Journal, program: str) -> tuple[list[Entry], str]:
    """The entries with lines in place of addresses, and the program's `Observed` as JSON."""
    calls = [call for call in journal.lines("seen") if not _is_halides_own(call[0])]
    stacks: list[_Stack] = [each[0] for each in (*entries, *calls)]
    addresses = defaultdict(set)
    for file, address in (frame for stack in stacks for frame in stack):
        addresses[file].add(address)
    places = {
        file: sightings.places(file or shutil.which(program) or program, own)
        for file, own in addresses.items()
        if not _NOT_THE_PROGRAMS.fullmatch(file)
    }

    def frames_of(stack: _Stack) -> tuple[FileLine, ...]:
        return tuple(place for file, at in stack for place in places.get(file, {}).get(at, ()))

    seen = [
        Sighting(method, name, number, stack[0][1], frames)
        for stack, method, name, number in calls
        if (frames := frames_of(stack))
    ]
    observed, _ = sightings.observe(seen)
    located = [each._replace(frames=frames_of(each.frames) or [(program, 0)]) for each in entries]
    return located, json.dumps(observed._replace(runs_funcs=True))


def _is_halides_own(stack: _Stack) -> bool:
    """Whether Halide made a call itself, as it makes a `split` for a `tile`."""
    callers = (Path(file).name for file, _ in stack if not file.endswith("/recorder.so"))
    return next(callers, "").startswith("libHalide")
