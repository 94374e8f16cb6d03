"""Machine code is kept in the user's cache folder, and never outlives the code it came from."""

import json
import os
import subprocess
import sys
from array import array
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import native
from harness.errors import InternalError
from harness.native.usual_kernels import USUAL_KERNELS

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

    def call(step=2, operator="+", extra=0, home="home", temporary="temporary", first="pass"):
        (tmp_path / "code/helpers.py").write_text(
            HELPERS.format(step=step, operator=operator, extra=extra)
        )
        environment = os.environ | {
            "HOME": str(tmp_path / home),
            "TMPDIR": str(tmp_path / temporary),
        }
        for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
            environment.pop(name, None)
        script = (
            f"import sys, tiny\n{first}\nprint(tiny.tiny(10)); assert 'numba' not in sys.modules"
        )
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


def test_a_source_that_changes_after_its_import_does_not_spoil_the_cache(call):
    edit = "text = open('helpers.py').read(); open('helpers.py', 'w').write(text + 'STEP = 9')"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        call(first=edit)
    assert b"changed since it was imported" in failure.value.stderr
    assert call() == (12, False)


def test_a_forked_child_leaves_its_parents_compilers_alone(call):
    fork = """
import os, psutil
tiny.tiny(1)
if not os.fork():
    os._exit(tiny.tiny(True) + 10 * len(psutil.Process().children()))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 13
"""
    assert call(first=fork) == (12, False)


def test_the_users_numba_settings_do_not_reach_the_compiler(call, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.setenv("NUMBA_CPU_NAME", "no-such-processor")
    assert call() == (12, False)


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


def spelled(part):
    if isinstance(part, type):
        return f"{part.__module__}:{part.__name__}"
    if not isinstance(part, np.dtype):
        return part
    if not part.names:
        return part.name
    ours = [module for name, module in sys.modules.items() if name.startswith("harness.")]
    return next(
        f"{module.__name__}:{name}"
        for module in ours
        for name, value in vars(module).items()
        if isinstance(value, np.dtype) and value == part
        if f"\n{name} = " in Path(module.__file__).read_text(encoding="utf-8")
    )


def test_the_kernels_that_are_preloaded_are_those_of_a_usual_picture(tmp_path, monkeypatch):
    used, call = {}, native.Compiled.__call__

    def note(kernel, *arguments):
        native.flatten(arguments, signature := [], array("q"))
        used[(f"{kernel.__module__}:{kernel.function.__name__}", *signature)] = None
        return call(kernel, *arguments)

    monkeypatch.setattr(native.Compiled, "__call__", note)
    run = harness.run("blur", "tiled")
    for format in ("html", "gif"):
        run.save(tmp_path / f"tiled.{format}", style=harness.Style(frames=3))
    lines = [json.dumps([name, *map(spelled, signature)]) for name, *signature in used]
    (fresh := tmp_path / USUAL_KERNELS.name).write_text("\n".join([*lines, ""]))
    assert {*USUAL_KERNELS.read_text().splitlines()} == {*lines}, (
        f"Copy {fresh} to {USUAL_KERNELS}."
    )


@native.kernel
def allocating(length):
    return len(np.zeros(length))


def test_a_kernel_that_cannot_be_compiled_is_named_with_the_reason():
    with pytest.raises(InternalError, match=r"(?s)Cannot compile allocating.*np.zeros"):
        allocating(3)
