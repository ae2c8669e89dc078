"""The options of a run, and the timing of contestants in turns."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

TURN_SECONDS = 0.01
PAUSE_SECONDS = 0.003  # lets the last contestant's threads stop spinning
SLOW_SECONDS = 0.05  # a call longer than this gets fewer turns, in proportion


class UnavailableError(Exception):
    """A suite or a peer cannot run on this machine. It is reported, and the run goes on."""


@dataclass(frozen=True)
class Options:
    rows: tuple[str, ...] = ("*",)  # shell patterns
    turns: int = 9
    threads: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    seed: int = 0
    peers: bool = True

    def wants(self, row: str) -> bool:
        return any(fnmatchcase(row, pattern) for pattern in self.rows)


@dataclass(frozen=True)
class SelfTimed:
    """A contestant that returns its own seconds: from a profiler, a device or another process."""

    call: Callable[[], float]


Contestant = Callable[[], object] | SelfTimed


def time_once(contestant: Contestant) -> float:
    if isinstance(contestant, SelfTimed):
        return contestant.call()
    start = time.perf_counter()
    contestant()
    return time.perf_counter() - start


def take_turn(contestant: Contestant) -> float:
    """The median of as many calls as start within one turn."""
    end = time.perf_counter() + TURN_SECONDS
    seconds = [time_once(contestant)]
    while time.perf_counter() < end:
        seconds.append(time_once(contestant))
    return statistics.median(seconds)


def alternate(contestants: Mapping[str, Contestant], turns: int) -> dict[str, float]:
    """Each contestant's median seconds a call. Checking its result beforehand is its warm-up."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    spent = dict.fromkeys(contestants, 0.0)
    for turn in range(turns):
        for name, contestant in contestants.items():
            if turn >= 3 and spent[name] > turn * SLOW_SECONDS:
                continue
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            seconds[name].append(take_turn(contestant))
            spent[name] += time.perf_counter() - start
    return {name: statistics.median(values) for name, values in seconds.items()}
