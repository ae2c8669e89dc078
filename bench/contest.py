"""Runs one row: prepares every contestant, checks its result, and times them all in turns."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import roikit
from bench.check import Checker
from bench.job import Entry, Job
from bench.table import Ratio, Table, cpu_name
from bench.timing import (
    Contestant,
    Options,
    SelfTimed,
    UnavailableError,
    WrongResultError,
    alternate,
)
from bench.worker import Samples, Worker, WorkerError

NOT_RUN = "was not run"
PATIENCE_SECONDS = 120  # for a worker's first result
SECONDS_A_CONTESTANT = 0.4  # once it has used these, it gets no more turns


def this_machine(options: Options) -> str:
    return f"{cpu_name(options.threads)}, {roikit.info()['isa']}"


def new_table(
    name: str, title: str, options: Options, ratios: Sequence[Ratio] = (), unit: str = "ms"
) -> Table:
    return Table(name, title, this_machine(options), list(ratios), unit)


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
    """Fills a table. A fault of roikit's raises; a peer's gets a note."""

    def __init__(
        self,
        table: Table,
        options: Options,
        patience: float = PATIENCE_SECONDS,
        limit: float = SECONDS_A_CONTESTANT,
    ) -> None:
        self.table, self.options, self.patience, self.limit = table, options, patience, limit
        roikit.set_num_threads(options.threads)
        self._versions: dict[str, None] = {}
        self._checker: Checker | None = None

    def picked(self, rows: Mapping[str, Job]) -> Iterator[tuple[str, Job]]:
        """The rows that were asked for. Each job is a copy, whose arrays go with its row."""
        for row, job in rows.items():
            if self.options.wants(row):
                yield row, replace(job, seed=self.options.seed)

    def run(
        self, row: str, job: Job, ours: Mapping[str, Entry], peers: Collection[str] = ()
    ) -> None:
        self.time(row, self.checked(row, job, ours) | self.others(row, job, peers))

    def checked(self, row: str, job: Job, ours: Mapping[str, Entry]) -> dict[str, Contestant]:
        checker = self._checker_of(job)
        for column, entry in ours.items():
            if entry.result and (fault := checker.fault(job.sample(entry.result()), entry.rules)):
                raise WrongResultError(f"{self.table.name}, {row}, {column}: {fault}")
        return {column: entry.run for column, entry in ours.items()}

    def others(self, row: str, job: Job, peers: Collection[str]) -> dict[str, Contestant]:
        """The floor, and those of the peers that have the operator."""
        prepare = partial(self._prepare, row, job)
        with ThreadPoolExecutor(self.options.threads) as pool:
            prepared = list(pool.map(prepare, peers if self.options.peers else ()))
        contestants: dict[str, Contestant] = {}
        # The floor times its ways of copying while it prepares, so it does that alone.
        for worker, theirs, samples in filter(None, [prepare("floor"), *prepared]):
            for column, (sample, rules) in samples.items():
                if sample is not None:
                    self._versions[worker.version] = None
                    if fault := self._checker_of(theirs).fault(sample, rules, peer=True):
                        self._note(f"{column} disagrees with the reference on {row}: {fault}")
                contestants[column] = SelfTimed(partial(worker.take_turn, column), whole_turn=True)
        return contestants

    def time(self, row: str, contestants: Mapping[str, Contestant]) -> None:
        self.table.rows[row] = alternate(contestants, self.options.turns, self.limit)

    def finish(self) -> Table:
        if self._versions:
            self.table.notes.append(f"Peers: {', '.join(self._versions)}")
        return self.table

    def _prepare(self, row: str, job: Job, name: str) -> tuple[Worker, Job, Samples] | None:
        worker = _worker(name, self.options.environments, self.options.threads)
        if isinstance(worker, str):
            self._note(f"{name} {NOT_RUN}: {worker}")
            return None
        # Peers get float32, their fastest type, but for TensorFlow's 8-bit crops.
        if name != "floor" and not (name == "tensorflow" and job.to_float):
            job = job if job.dtype == "float32" else replace(job, dtype="float32", to_float=False)
        try:
            return (
                worker,
                job,
                worker.prepare(job, PATIENCE_SECONDS if name == "floor" else self.patience),
            )
        except (WorkerError, UnavailableError) as reason:
            self._note(f"{name} failed on {row}: {reason}")
            return None

    def _checker_of(self, job: Job) -> Checker:
        if not self._checker or self._checker.job != job:
            self._checker = Checker(job)
        return self._checker

    def _note(self, note: str) -> None:
        if note not in self.table.notes:
            self.table.notes.append(note)
