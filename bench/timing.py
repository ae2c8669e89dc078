"""The options of a run, and the timing of contestants in turns."""

import math
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

TURN_SECONDS = 0.01
TICK_SECONDS = 0.005  # other threads' CPU time is counted once a scheduler tick
SLOW_SECONDS = 0.05  # a call longer than this gets fewer turns, in proportion


class UnavailableError(Exception):
    """A suite or a peer cannot run on this machine. It is reported, and the run goes on."""


class WrongResultError(Exception):
    """roikit's result is wrong, so it was not timed. The run goes on, and fails at its end."""


@dataclass(frozen=True)
class Options:
    rows: tuple[str, ...] = ("*",)  # shell patterns
    turns: int = 7
    threads: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    seed: int = 0
    peers: bool = True
    environments: Path | None = None  # a folder with an environment for each further peer
    seconds: float = 60  # for which the sweep draws new rows
    megabytes: int = 2000  # the sweep's largest job

    def wants(self, row: str) -> bool:
        return any(fnmatchcase(row, pattern) for pattern in self.rows)


@dataclass(frozen=True)
class SelfTimed:
    """A contestant that returns its own seconds: from a profiler, a device or another process."""

    call: Callable[[], float]
    whole_turn: bool = False  # the call is take_turn, in another process


Contestant = Callable[[], object] | SelfTimed


def time_once(contestant: Contestant) -> float:
    if isinstance(contestant, SelfTimed):
        return contestant.call()
    start = time.perf_counter()
    contestant()
    return time.perf_counter() - start


def take_turn(contestant: Contestant) -> float:
    """The median of the calls that start within a turn. Unless slow, a call is made twice at least,
    because the first meets the caches and the free pages that another contestant left."""
    if isinstance(contestant, SelfTimed) and contestant.whole_turn:
        return contestant.call()
    end = time.perf_counter() + TURN_SECONDS
    seconds = [time_once(contestant)]
    while time.perf_counter() < end or (len(seconds) < 2 and seconds[0] < 2 * SLOW_SECONDS):
        seconds.append(time_once(contestant))
    settle()
    return statistics.median_low(seconds)


def settle() -> None:
    """Waits, for a while at most, until this process's idle threads have stopped spinning."""
    for _ in range(60):
        start = time.process_time()
        time.sleep(TICK_SECONDS)
        if time.process_time() - start < TICK_SECONDS / 5:
            return


def alternate(
    contestants: Mapping[str, Contestant], turns: int, limit: float = math.inf
) -> dict[str, float]:
    """Each contestant's median seconds a call. Checking its result beforehand is its warm-up.

    A contestant whose turns add up to `limit` seconds gets no more of them.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for turn in range(turns):
        for name, contestant in contestants.items():
            spent = sum(seconds[name])
            if spent < limit and (turn < 3 or spent < turn * SLOW_SECONDS):
                seconds[name].append(take_turn(contestant))
    return {name: statistics.median(values) for name, values in seconds.items()}
