"""Random shapes through every route, to find where roikit is slowest against the peers and floor.

With the same --seed and --megabytes, draw N is always the same job: `--rows N` repeats it alone.
"""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from bench.contest import Contest, new_table
from bench.job import EIGHT_BIT, Job
from bench.ours import LAYOUTS
from bench.peers import ALL, COLUMNS, GIVEN_NCHW
from bench.routes import ROUTES
from bench.table import Ratio, Table
from bench.timing import Options, UnavailableError, WrongResultError
from bench.workloads import Workload

MOST_DRAWS = 10_000
SHOWN = 12
PATIENCE_SECONDS = 5  # a peer that needs longer is dropped from the row
SECONDS_A_CONTESTANT = 0.05
LOSS_SECONDS = 3e-6

# Operator, mode and whether it has a pyramid, a box gradient and 8-bit input.
KINDS = (
    *[("roi_align", "", "pyramid boxes 8-bit")] * 4,
    ("roi_align", "max", "pyramid 8-bit"),
    ("roi_align", "tapmax", ""),
    *[("roi_pool", "", "pyramid 8-bit")] * 2,
    ("roi_pool", "avg", "8-bit"),
    ("roi_pool", "bilinear", "boxes 8-bit"),
    ("crop_and_resize", "", "boxes 8-bit"),
    ("crop_and_resize", "nearest", "8-bit"),
    ("ps_roi_align", "", ""),
    ("ps_roi_pool", "", ""),
    ("roi_align_rotated", "", "pyramid"),
    ("precise_roi_pool", "", "boxes"),
    ("roi_align_1d", "", "boxes"),
    ("roi_align_3d", "", "boxes"),
)
T = TypeVar("T")


class Draw(NamedTuple):
    job: Job
    layout: str
    route: str

    def __str__(self) -> str:
        job, workload = self.job, self.job.workload
        mode = job.kind.split()[1] if job.mode else ""
        words = [job.function, mode, job.direction.replace("forward", ""), self.layout, job.dtype]
        sizes = [
            "x".join(map(str, workload.map_shapes[0])),
            f"{workload.output_shape[0]} boxes at {workload.box_scale:.1g}x",
            f"output {workload.output}",
            *([f"ratio {workload.sampling_ratio}"] if "align" in job.operator else []),
        ]
        return ", ".join([" ".join(filter(None, words)), *sizes, self.route])


def _pick(rng: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[rng.integers(len(choices))]


def _spread(rng: np.random.Generator, most: int) -> int:
    """From 1 to `most`, evenly on a logarithmic scale."""
    return int(math.exp(rng.uniform(0, math.log(most + 1))))


def _workload(rng: np.random.Generator, operator: str, *, pyramid: bool) -> Workload:
    rank = {"roi_align_1d": 1, "roi_align_3d": 3}.get(operator, 2)
    channels, output = _spread(rng, 2048), _spread(rng, 32 if rank == 3 else 224)
    if operator.startswith("ps_"):
        output = _spread(rng, 14)
        channels = output**2 * _spread(rng, 2048 // output**2)
    side = _spread(rng, {1: 100_000, 2: 2048, 3: 128}[rank])
    strides = (4, 8, 16, 32) if pyramid else (_pick(rng, (1, 4, 16)),)
    image = tuple(strides[0] * max(2, round(side * rng.uniform(0.6, 1.6))) for _ in range(rank))
    batch = _pick(rng, (1, 1, 2, 8))
    boxes, ratio = _spread(rng, 10_000 // batch), _pick(rng, (0, 0, 1, 2, 2, 4))
    scale = _pick(rng, (0.1, 1, 1, 1, 8))
    return Workload("", operator, batch, image, strides, channels, boxes, output, ratio, scale)


def draw(options: Options, number: int) -> Draw:
    rng = np.random.default_rng([options.seed, number])
    # Without a bound of its own for each draw, a few huge jobs would take nearly all the time.
    most_bytes = 1e6 * _spread(rng, options.megabytes)
    route = _pick(rng, list(ROUTES))
    while True:
        operator, mode, has = _pick(rng, KINDS)
        workload = _workload(rng, operator, pyramid="pyramid" in has and rng.random() < 0.3)
        direction = _pick(rng, ["forward"] * 3 + ["backward"] * 2 + ["boxes"] * ("boxes" in has))
        dtypes = ["float32"] * 5 + ["float16", "bfloat16", "float64"]
        dtype = _pick(rng, dtypes + list(EIGHT_BIT) * ("8-bit" in has and direction == "forward"))
        job = Job.of(workload, direction, mode)
        job = replace(job, dtype=dtype, seed=int(rng.integers(1 << 30)))
        layout = _pick(rng, [*LAYOUTS, "NCHW", "NCHW", "NHWC", "NHWC"])
        shapes = map(LAYOUTS[layout].shape, [*workload.map_shapes, workload.output_shape])
        size = max(4, job.map_type.itemsize) * sum(map(math.prod, shapes))
        if size < most_bytes and ROUTES[route].takes(job, layout):
            return Draw(job, layout, route)


def _measure(options: Options, number: int, one: Draw) -> tuple[dict[str, float], Table]:
    contest = Contest(Table("sweep", "", ""), options, PATIENCE_SECONDS, SECONDS_A_CONTESTANT)
    ours = ROUTES[one.route].enter(one.job, one.layout, options.threads)
    contest.run(str(number), one.job, {"roikit": ours}, COLUMNS)
    times = contest.table.rows[str(number)]
    row = {column: times[column] for column in ("roikit", "floor") if column in times}
    if peers := [times[c] for c in (GIVEN_NCHW if one.layout == "NCHW" else ALL) if c in times]:
        row["fastest peer"] = min(peers)
    return row, contest.table


def _worst(table: Table, rows: dict[str, dict[str, float]], column: str, slack: float) -> Table:
    """The rows that are slowest against `column`, once roikit is granted `slack` seconds."""
    rows = {name: row for name, row in rows.items() if column in row}
    ranked = sorted(rows, key=lambda name: (rows[name][column] + slack) / rows[name]["roikit"])
    return replace(table, rows={name: rows[name] for name in ranked[:SHOWN]})


def tables(options: Options) -> Iterator[Table]:
    rows, faults = {}, []
    absent: dict[str, None] = {}
    troubles = 0
    end = time.perf_counter() + options.seconds
    for number in filter(lambda number: options.wants(str(number)), range(MOST_DRAWS)):
        one = draw(options, number)
        try:
            row, details = _measure(options, number, one)
        except (ModuleNotFoundError, UnavailableError) as reason:
            absent[f"The {one.route} route was not run: {reason}"] = None
        except (WrongResultError, ValueError, TypeError) as fault:
            faults.append(f"seed {options.seed}, {one}: {fault}")
        else:
            rows[f"{number}: {one}"] = row
            absent |= dict.fromkeys(note for note in details.notes if "was not run" in note)
            notes = [note for note in details.notes if note not in absent]
            troubles += len(notes)
            times = ", ".join(f"{column} {value * 1e3:.3g} ms" for column, value in row.items())
            print(f"{number}: {one}: {times}", *notes, sep="\n    ", file=sys.stderr)
        if time.perf_counter() > end:
            break

    ratios = [
        Ratio("fastest peer / roikit", ["fastest peer"], "roikit"),
        Ratio("roikit / floor", ["roikit"], "floor"),
    ]
    contested = [row for row in rows.values() if "fastest peer" in row]
    losses = sum(row["roikit"] > row["fastest peer"] + LOSS_SECONDS for row in contested)
    table = new_table("sweep-peers", "The sweep's worst rows against the peers", options, ratios)
    table.notes = [
        f"Seed {options.seed}, {len(rows)} draws of under {options.megabytes} MB, {len(contested)} of them with a peer."
        f" roikit lost {losses} by more than 3 µs",
        *(
            f"Over all draws, {ratios[0].title} has a geometric mean of {mean}"
            for mean in ratios[0].verdicts(rows)[:1]
        ),
        f"{troubles} times a peer failed, disagreed with the reference, or was dropped from a row"
        f" after {PATIENCE_SECONDS} s",
        *absent,
    ]
    table.summarised = False
    yield _worst(table, rows, "fastest peer", LOSS_SECONDS)
    title = "The sweep's worst rows against the floor"
    yield _worst(
        replace(table, name="sweep-floor", title=title, notes=[]), rows, "floor", LOSS_SECONDS
    )
    if faults:
        raise WrongResultError("\n".join(faults))
