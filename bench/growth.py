"""Time and peak memory at ten times the boxes, and at ten times the pixels."""

import ctypes
import math
import multiprocessing
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import roikit
from bench.contest import Contest, new_table
from bench.cpu import in_both_layouts, jobs
from bench.job import Job
from bench.ours import Operands
from bench.table import Ratio, Table
from bench.timing import Options, time_once


def _sizes(job: Job) -> dict[str, Job]:
    """The boxes grow with the image, so they cover ten times the pixels too."""
    workload = job.workload
    image = tuple(round(side * math.sqrt(10)) for side in workload.image)
    workloads = {
        "usual": workload,
        "10x boxes": replace(workload, boxes_per_image=10 * workload.boxes_per_image),
        "10x pixels": replace(workload, image=image),
    }
    return {column: replace(job, workload=one) for column, one in workloads.items()}


def _resident(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def peak_bytes(run: Callable[[], object]) -> int:
    """What a call adds to the process's peak memory, its result included."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")  # resets the peak
    before = _resident("VmRSS")
    result = run()
    peak = _resident("VmHWM")
    del result
    return peak - before


def _first_call(job: Job, layout: str, threads: int) -> int:
    roikit.set_num_threads(threads)
    return peak_bytes(partial(time_once, Operands(job, layout).entry(allocate=True).run))


def tables(options: Options) -> Iterator[Table]:
    ratios = [
        Ratio(f"{size} / usual", [size], "usual", most=10) for size in ("10x boxes", "10x pixels")
    ]
    contest = Contest(new_table("growth-time", "Time as the job grows", options, ratios), options)
    title = "Peak memory of a call as the job grows, its result included"
    memory = new_table("growth-memory", title, options, ratios, "MB")
    rows = jobs("single", "vgg-pool", "crops", "precise backward")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with fresh:
        for row, job in contest.picked(in_both_layouts(rows)):
            layout, sizes = row.split()[-1], _sizes(job)
            memory.rows[row] = {
                column: fresh.submit(_first_call, one, layout, options.threads).result()
                for column, one in sizes.items()
            }
            contestants = {}
            for column, one in sizes.items():
                contestants |= contest.checked(row, one, {column: Operands(one, layout).entry()})
            contest.time(row, contestants)
    yield contest.finish()
    yield memory
