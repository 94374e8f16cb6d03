"""The process that workers fork from. It has Halide loaded and ready, and has run no user code.

Each request is a socket and a pipe. The socket names the job's folder, gets the worker's exit
status back, and ends the worker if it closes first. The pipe is the worker's standard output.
"""

from __future__ import annotations

import contextlib
import os
import pkgutil
import signal
import socket
import sys
import threading
from multiprocessing import reduction
from pathlib import Path
from typing import NoReturn

from harness.interpreters import take_standard_input
from harness.jobs.kinds import Job
from harness.jobs.workbench import warm_up
from harness.workers import worker


def main() -> None:
    control = socket.socket(fileno=take_standard_input())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leave no zombies.
    for kind in Job.__subclasses__():  # Or else each worker would import its own.
        pkgutil.resolve_name(f"harness.jobs.{kind.function}")
    while True:
        try:
            descriptors = reduction.recvfds(control, 2)
        except EOFError:
            return
        if not os.fork():
            control.close()
            _keep(socket.socket(fileno=descriptors[0]), descriptors[1])
        for descriptor in descriptors:
            os.close(descriptor)
        # The first job only lists the pipelines, and need not wait for this.
        warm_up(portable=sys.argv[1] == "portable")


def _keep(line: socket.socket, output: int) -> NoReturn:
    """Start a worker, and see that neither it nor its children outlive the parent's interest."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    folder = Path(os.fsdecode(line.makefile("rb").readline()[:-1]))
    pid = os.fork()
    if not pid:
        os.setsid()
        line.close()
        os.dup2(output, 1)
        os.close(output)
        worker.main(folder)
    os.close(output)

    def kill() -> None:
        for send in (os.kill, os.killpg):
            with contextlib.suppress(OSError):
                send(pid, signal.SIGKILL)

    def kill_once_closed() -> None:
        with contextlib.suppress(OSError):
            line.recv(1)
        kill()

    threading.Thread(target=kill_once_closed, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    kill()
    with contextlib.suppress(OSError):
        line.sendall(str(status).encode())
    os._exit(0)
