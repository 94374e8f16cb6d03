"""Refuses a Halide that this package was not checked against."""

from __future__ import annotations

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from harness.errors import BadInput

KNOWN_MAJOR = 21


@cache
def require_known_halide() -> None:
    """Another release may print a loop's last value where this one prints its extent, say, and
    would then be miscounted with no error.
    """
    package = find_spec("halide")  # Not imported, since a parent process has no use for it.
    assert package and package.origin
    header = Path(package.origin).with_name("include") / "HalideRuntime.h"
    version = re.findall(r"#define HALIDE_VERSION_[A-Z]+ (\d+)", header.read_text("utf-8"))
    if version[:1] != [str(KNOWN_MAJOR)]:
        raise BadInput(
            f"halide-viz knows only Halide {KNOWN_MAJOR}, and this Python has Halide "
            f"{'.'.join(version)}. Install it with: pip install 'halide=={KNOWN_MAJOR}.*'"
        )
