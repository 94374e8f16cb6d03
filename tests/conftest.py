import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["browser"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

os.environ.pop("PYTHONUNBUFFERED", None)  # It would hide output that a command fails to flush.

PRELUDE = """\
import halide as hl
import numpy as np

import harness

x, y, c, xo, yo, xi, yi = hl.vars("x y c xo yo xi yi")

"""


class Cli:
    """Runs the real command in a test's own folder."""

    command = (str(Path(sys.executable).with_name("halide-viz")),)

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, stdin=b"", env=None):
        result = subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            timeout=600,
        )
        result.out, result.err = result.stdout.decode(errors="replace"), result.stderr.decode()
        assert "Traceback" not in result.err, result.err
        assert result.returncode == status, result.out + result.err
        return result

    def runs(self, command, *arguments, **options):
        return json.loads(self(command, "--json", *arguments, **options).out)["runs"]


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def pipeline_file(tmp_path):
    """Writes a pipeline file that already has its imports and the usual Vars."""

    def write(source, name="mine.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")
        return path

    return write


@pytest.fixture
def run(pipeline_file):
    """Runs a pipeline function's body, which has the Funcs f, g and h and schedules them itself."""
    import harness

    def run(size, body, **options):
        lines = "".join(f"    {line.strip()}\n" for line in body.strip().splitlines())
        header = f"@harness.pipeline(size={size})\ndef mine():\n    f, g, h = hl.funcs('f g h')\n"
        return harness.run(pipeline_file(header + lines), **options)

    return run


class InProcessCli(Cli):
    """The same commands without a new process, which saves a second each."""

    def __init__(self, folder, capfd):
        super().__init__(folder)
        self._capfd = capfd

    def __call__(self, *arguments, status=0):
        from harness.cli.main import execute

        self._capfd.readouterr()
        try:
            code = execute([*map(str, arguments)])
        except SystemExit as exit:
            code = exit.code
        result = self._capfd.readouterr()
        assert code == status, result.out + result.err
        return result


@pytest.fixture
def viz(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return InProcessCli(tmp_path, capfd)


@pytest.fixture
def read(tmp_path):
    """The runs of a trace that is given as text or bytes."""
    import harness

    def read(content, **options):
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return harness.load(path, **options)

    return read
