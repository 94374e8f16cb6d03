"""Starts child processes so that none outlives its parent's interest in it."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator
from multiprocessing import reduction
from pathlib import Path
from typing import Any

from harness.errors import InternalError
from harness.interpreters import Python

_WINDOWS_CRASHES = {
    0xC0000005: "an access violation",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC000001D: "an illegal instruction",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort",
}


class _Server(Python):
    """A `server.py`, which ends when this process does."""

    def __init__(self, portable: bool) -> None:
        self.control, theirs = socket.socketpair()
        with theirs:
            target = "portable" if portable else "host"
            super().__init__("harness.workers.server", "main", target, stdin=theirs)


_servers: dict[bool, _Server] = {}
_servers_lock = threading.Lock()


def _server_for(portable: bool) -> _Server:
    if portable not in _servers or _servers[portable].poll() is not None:
        _servers[portable] = _Server(portable)
    return _servers[portable]


def expect_workers() -> None:
    """Have Halide load now, while this process is still busy with its own imports."""
    if start_worker is ForkedWorker:
        with _servers_lock:
            _server_for(portable=False)


class ForkedWorker:
    def __init__(self, folder: Path, portable: bool) -> None:
        self._line, theirs = socket.socketpair()
        reading, writing = os.pipe()
        self.stdout = open(reading, "rb")  # noqa: PTH123, SIM115
        with contextlib.suppress(AttributeError, OSError):  # Only Linux can widen a pipe.
            import fcntl

            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._line.sendall(os.fsencode(folder) + b"\n")
        with theirs, _servers_lock:
            self._server = _server_for(portable)
            # macOS loses a descriptor that is closed on its way, so there this awaits a receipt.
            with contextlib.suppress(ConnectionError, RuntimeError):  # `wait` will say why.
                reduction.sendfds(self._server.control, [theirs.fileno(), writing])
        os.close(writing)

    def wait(self) -> int:
        with contextlib.suppress(ConnectionError):
            if status := self._line.recv(32):
                return int(status)
        reason = self._server.last_words()
        raise InternalError(f"The process that starts workers has ended. {reason}")

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once the worker is gone."""
        self.kill()
        with self._line, self.stdout, contextlib.suppress(OSError):
            self._line.recv(32)


class SpawnedWorker(Python):
    """Where there is no fork. The worker ends when its standard input does."""

    stdout: io.BufferedReader

    def __init__(self, folder: Path, portable: bool) -> None:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None}
        super().__init__("harness.workers.worker", "spawned", folder, os.environ, **streams)

    def close(self) -> None:
        with self:
            self.kill()


Worker = ForkedWorker | SpawnedWorker
start_worker: type[Worker] = ForkedWorker if hasattr(os, "fork") else SpawnedWorker


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """A signal that stopped us just as a child starts would leave that child running."""
    caught: list[int] = []
    handlers = {each: signal.getsignal(each) for each in signal.valid_signals()}
    with contextlib.ExitStack() as restore:
        restore.callback(lambda: [*map(signal.raise_signal, caught)])
        for number, handler in handlers.items():
            if callable(handler):
                signal.signal(number, lambda number, _: caught.append(number))
                restore.callback(signal.signal, number, handler)
        yield


def kill_tree(process: subprocess.Popen[Any]) -> None:
    """Kill a process that shares our terminal, and whatever it started."""
    import psutil

    if process.poll() is None:
        root = psutil.Process(process.pid)
        for each in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                each.kill()
    process.wait()


def describe_exit(status: int) -> str:
    if status >= 0xC0000000:
        return f"crashed with {_WINDOWS_CRASHES.get(status, 'an exception')} (0x{status:08X})"
    if status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"crashed with {name} ({signal.strsignal(-status)})"
