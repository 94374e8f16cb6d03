"""Traces as Halide alone writes them, with no harness in the process."""

import os
import subprocess
import sys
import tempfile
import textwrap
from functools import cache
from pathlib import Path

_PRELUDE = """\
import halide as hl
import numpy as np

x, y, c, xi, yi = hl.vars("x y c xi yi")
f, g = hl.Func("f"), hl.Func("g")
"""


@cache
def raw_trace(script, encoding="text", threads=1, features="-trace_all"):
    environment = os.environ | {"HL_JIT_TARGET": f"host{features}", "HL_NUM_THREADS": str(threads)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        if encoding == "binary":
            environment["HL_TRACE_FILE"] = str(path)
        command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(script)]
        printed = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, check=True
        ).stdout
        return path.read_bytes() if encoding == "binary" else printed


STENCIL = """
f[x, y] = x * 10 + y
g[x, y] = f[x - 1, y - 1] + f[x, y]
f.compute_at(g, y)
g.realize([4, 3])
"""
