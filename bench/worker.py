"""Runs a peer, or the floor, in a process of its own.

Peers need different environments, bring rival thread runtimes, and crash on some input. A worker
builds the same inputs from the job's seed, and takes a turn whenever it is asked.
"""

import atexit
import importlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.job import Entry, Job
from bench.timing import UnavailableError, settle, take_turn
from bench.workloads import Array

START_SECONDS = 120
Samples = dict[str, tuple[Array | None, Mapping[str, str]]]


class WorkerError(Exception):
    """The worker failed on one job. The next job starts it again."""


class Worker:
    """`module` has VERSION, and `prepare(job, threads)`, which gives an Entry for each column."""

    def __init__(self, module: str, python: Path, threads: int) -> None:
        self.module, self.python, self.threads = module, python, threads
        self._start()
        atexit.register(self.stop)

    def prepare(self, job: Job, patience: float) -> Samples:
        if self._process.poll() is not None:
            self._start()
        # The copy leaves the job's cached arrays behind.
        samples: Samples = self._ask((replace(job), self.threads), patience)
        return samples

    def take_turn(self, column: str) -> float:
        return float(self._ask(column, None))

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()

    def _start(self) -> None:
        near, far = socket.socketpair()
        threads = str(self.threads)
        settings = {"OMP_NUM_THREADS": threads, "TVM_NUM_THREADS": threads, "KMP_BLOCKTIME": "2"}
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        with far:
            self._process = subprocess.Popen(
                [self.python, "-m", __name__, self.module, str(far.fileno())],
                cwd=Path(__file__).parents[1],
                env=os.environ | settings,
                pass_fds=[far.fileno()],
                stdout=self._log,
                stderr=self._log,
            )
        self._connection = Connection(near.detach())
        try:
            self.version = str(self._ask(None, START_SECONDS))
        except WorkerError as error:
            raise UnavailableError(str(error)) from None

    def _ask(self, request: object, patience: float | None) -> Any:
        try:
            self._connection.send(request)
            if self._connection.poll(patience):
                return self._connection.recv()
            reason = f"no result within {patience:g} s"
        except (EOFError, ConnectionError):
            status = self._process.wait()
            self._log.seek(0)
            last_line = self._log.read().strip().rpartition("\n")[2][:200]
            reason = last_line if status == 1 else f"it crashed with status {status}"
        self.stop()
        raise WorkerError(reason)


def serve(name: str, connection: Connection) -> None:
    module = importlib.import_module(name)
    entries: dict[str, Entry] = {}
    while True:
        match connection.recv():
            case None:
                connection.send(module.VERSION)
            case str(column):
                connection.send(take_turn(entries[column].run))
            case (job, threads):
                entries.clear()
                entries |= module.prepare(job, threads)
                samples = {
                    column: (entry.result and job.sample(entry.result()), entry.rules)
                    for column, entry in entries.items()
                }
                settle()
                connection.send(samples)


if __name__ == "__main__":
    serve(sys.argv[1], Connection(int(sys.argv[2])))
