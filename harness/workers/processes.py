"""Starts child processes so that none outlives its parent's interest in it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from typing import Any


def kill_group(process: subprocess.Popen[Any]) -> None:
    """Kill a process that was started in a new session, and whatever it started."""
    if sys.platform == "win32":
        process.kill()
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def kill_tree(process: subprocess.Popen[Any]) -> None:
    """The same for a process that shares our terminal, and so has no group of its own."""
    import psutil

    if process.poll() is None:
        root = psutil.Process(process.pid)
        for each in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                each.kill()
    process.wait()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"crashed with {name} ({signal.strsignal(-status)})"
