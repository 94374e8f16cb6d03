"""Machine code is kept in the user's cache folder, and never outlives the code it came from."""

import os
import subprocess
import sys

import pytest

HELPERS = """
from harness.native import inline

STEP = {step}

@inline
def stepped(number, extra={extra}):
    def inner():
        return STEP
    return number {operator} inner() + extra
"""
KERNEL = """
from harness.native import kernel
from helpers import stepped

@kernel
def tiny(number):
    return stepped(number)
"""


@pytest.fixture
def call(tmp_path):
    """Runs a tiny kernel in a new process. Returns its result, and whether it came from disk."""
    for name in ("code", "home", "temporary"):
        (tmp_path / name).mkdir()
    (tmp_path / "code/tiny.py").write_text(KERNEL)

    def call(step=2, operator="+", extra=0, home="home", temporary="temporary"):
        (tmp_path / "code/helpers.py").write_text(
            HELPERS.format(step=step, operator=operator, extra=extra)
        )
        environment = os.environ | {
            "HOME": str(tmp_path / home),
            "TMPDIR": str(tmp_path / temporary),
        }
        for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
            environment.pop(name, None)
        script = "import sys, tiny; print(tiny.tiny(10)); assert 'numba' not in sys.modules"
        done = subprocess.run(
            [sys.executable, "-B", "-c", script],
            cwd=tmp_path / "code",
            env=environment,
            capture_output=True,
            check=True,
        )
        return int(done.stdout), b"Compiling" not in done.stderr

    return call


def test_a_changed_constant_helper_or_default_is_compiled_afresh(call, tmp_path):
    assert [call(), call()] == [(12, False), (12, True)]
    assert [call(step=3), call(operator="*"), call(extra=5)] == [
        (13, False),
        (20, False),
        (17, False),
    ]
    assert len(list((tmp_path / "home").rglob("tiny-*"))) == 4
    assert sorted(os.listdir(tmp_path / "code")) == ["helpers.py", "tiny.py"]  # noqa: PTH208


def test_a_damaged_file_is_compiled_afresh(call, tmp_path):
    call()
    (file,) = (tmp_path / "home").rglob("tiny-*")
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert [call(), call()] == [(12, False), (12, True)]


def test_with_no_home_to_write_to_a_private_temporary_folder_serves(call, tmp_path):
    # Not even root can make a folder inside a file.
    assert [call(home="code/tiny.py"), call(home="code/tiny.py")] == [(12, False), (12, True)]
    (private,) = (tmp_path / "temporary").iterdir()
    private.chmod(0o777)  # Now anyone could have put code there.
    assert call(home="code/tiny.py") == (12, False)
