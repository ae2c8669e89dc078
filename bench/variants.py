"""The suites that set roikit beside itself: layouts, types, instruction sets and threads."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import roikit
from bench.contest import Contest, new_table
from bench.cpu import in_both_layouts, jobs
from bench.job import Entry
from bench.ours import LAYOUTS, Operands
from bench.table import Ratio, Table
from bench.timing import Options, SelfTimed, take_turn
from roikit._core import cap_isa

X86 = ("scalar", "sse42", "avx2", "avx512")


def layouts(options: Options) -> Iterator[Table]:
    blocked = [name for name, layout in LAYOUTS.items() if layout.block]
    ratios = [Ratio(f"NCHW / {name}", ["NCHW"], name, least=1) for name in blocked]
    contest = Contest(new_table("layouts", "Blocked layouts", options, ratios), options)
    rows = jobs("fpn-box", "fpn-mask", "single", "small", "vgg-pool", "single backward")
    for row, job in contest.picked(rows):
        contest.run(row, job, {name: Operands(job, name).entry() for name in LAYOUTS})
    yield contest.finish()


def types(options: Options) -> Iterator[Table]:
    narrow = ("float16", "bfloat16", "uint8", "int8")
    ratios = [Ratio(f"float32 / {name}", ["float32"], name, least=1) for name in narrow]
    table = new_table("types", "Element types; the floor is float32's", options, ratios)
    contest = Contest(table, options)
    rows = jobs("fpn-box", "single", "crops", "frame", "vgg-pool", "single backward")
    for row, job in contest.picked(in_both_layouts(rows)):
        contestants = {}
        for dtype in ("float32", *narrow[: 4 if job.direction == "forward" else 2]):
            typed = replace(job, dtype=dtype)
            entry = Operands(typed, row.split()[-1]).entry()
            contestants |= contest.checked(row, typed, {dtype: entry})
        contest.time(row, contestants | contest.others(row, job, ()))
    yield contest.finish()


def _after(setting: Callable[[], object], entry: Entry) -> Entry:
    """The entry, with a setting of the library made before each of its turns."""

    def turn() -> float:
        setting()
        return take_turn(entry.run)

    def result() -> Any:
        setting()
        return entry.result and entry.result()

    return Entry(SelfTimed(turn, whole_turn=True), result)


def instruction_sets(options: Options) -> Iterator[Table]:
    best = roikit.info()["isa"]
    names = X86[: X86.index(best) + 1] if best in X86 else dict.fromkeys(("scalar", best))
    ratios = [
        Ratio(f"scalar / {best}", ["scalar"], best),
        Ratio("avx512 / avx2", ["avx512"], "avx2", least=0.5),
    ]
    contest = Contest(new_table("isa", "Instruction sets", options, ratios), options)
    rows = jobs("fpn-box", "crops", "vgg-pool", "single backward")
    try:
        for row, job in contest.picked(in_both_layouts(rows)):
            entry = Operands(job, row.split()[-1]).entry()
            contest.run(row, job, {name: _after(partial(cap_isa, name), entry) for name in names})
    finally:
        cap_isa(best)
    yield contest.finish()


def threads(options: Options) -> Iterator[Table]:
    most = options.threads
    counts = sorted({1 << power for power in range(most.bit_length())} | {most})
    columns = {count: f"{count} thread{'s' * (count > 1)}" for count in counts}
    ratios = [
        Ratio("gain", [columns[1]], columns[most]),
        Ratio("over the floor", [columns[most]], "floor"),
    ]
    title = "Threads; the floor and the peers may use all of them"
    contest = Contest(new_table("threads", title, options, ratios), options)
    names = ("fpn-box", "fpn-mask", "c4", "small", "crops", "vgg-pool")
    rows = jobs(*names, *(f"{name} backward" for name in ("fpn-train", "single", "crops")))
    for row, job in contest.picked(in_both_layouts(rows)):
        layout = row.split()[-1]
        entry = Operands(job, layout).entry()
        ours = {
            column: _after(partial(roikit.set_num_threads, count), entry)
            for count, column in columns.items()
        }
        contest.run(row, job, ours, ("torchvision", "onnxruntime") if layout == "NCHW" else ())
    yield contest.finish()
