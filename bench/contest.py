"""Runs one row: prepares every contestant, checks its result, and times them all in turns."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bench.check import Checker
from bench.job import Entry, Job
from bench.table import Table
from bench.timing import (
    Contestant,
    Options,
    SelfTimed,
    UnavailableError,
    WrongResultError,
    alternate,
)
from bench.worker import Worker, WorkerError

SECONDS_A_CONTESTANT = 0.4  # once it has used these, it gets no more turns


@cache
def _worker(name: str, environments: Path | None, threads: int) -> Worker | str:
    """The worker, or why there is none."""
    python = Path(sys.executable)
    if environments and (environments / name).is_dir():
        python = environments.resolve() / name / "bin" / "python"
    try:
        return Worker("bench.floor" if name == "floor" else f"bench.peers.{name}", python, threads)
    except UnavailableError as reason:
        return str(reason)


class Contest:
    """Fills a table. A fault of roikit's raises; a peer's leaves its cell empty, with a note."""

    def __init__(self, table: Table, options: Options, patience: float = 120) -> None:
        self.table, self.options, self.patience = table, options, patience
        self._versions: dict[str, None] = {}
        self._checker: Checker | None = None

    def checked(self, row: str, job: Job, ours: Mapping[str, Entry]) -> dict[str, Contestant]:
        checker = self._checker_of(job)
        for column, entry in ours.items():
            if entry.result and (fault := checker.fault(job.sample(entry.result()), entry.rules)):
                raise WrongResultError(f"{self.table.name}, {row}, {column}: {fault}")
        return {column: entry.run for column, entry in ours.items()}

    def others(self, row: str, job: Job, peers: Collection[str]) -> dict[str, Contestant]:
        """The floor, and those of the peers that have the operator."""
        options = self.options
        contestants: dict[str, Contestant] = {}
        for name in ("floor", *(peers if options.peers else ())):
            worker = _worker(name, options.environments, options.threads)
            if isinstance(worker, str):
                self._note(f"{name} was not run: {worker}")
                continue
            # Only TensorFlow has a kernel of its own for 8-bit input.
            as_given = name == "floor" or (name == "tensorflow" and job.to_float)
            theirs = job if as_given else replace(job, dtype="float32", to_float=False)
            try:
                samples = worker.prepare(theirs, self.patience)
            except WorkerError as reason:
                self._note(f"{name} failed on {row}: {reason}")
                continue
            for column, (sample, rules) in samples.items():
                if sample is not None:
                    self._versions[worker.version] = None
                    if fault := self._checker_of(theirs).fault(sample, rules, peer=True):
                        self._note(f"{column} is left out of {row}: {fault}")
                        continue
                contestants[column] = SelfTimed(partial(worker.take_turn, column), whole_turn=True)
        return contestants

    def time(self, row: str, contestants: Mapping[str, Contestant]) -> None:
        self.table.rows[row] = alternate(contestants, self.options.turns, SECONDS_A_CONTESTANT)

    def finish(self) -> Table:
        if self._versions:
            self.table.notes.append(f"Peers: {', '.join(self._versions)}")
        return self.table

    def _checker_of(self, job: Job) -> Checker:
        if not self._checker or self._checker.job != job:
            self._checker = Checker(job)
        return self._checker

    def _note(self, note: str) -> None:
        if note not in self.table.notes:
            self.table.notes.append(note)
