"""Random shapes through every route, to find where roikit is slowest against the peers and floor.

With the same --seed and --megabytes, draw N is always the same job: `--rows N` repeats it alone.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from bench.contest import NOT_RUN, Contest, this_machine
from bench.job import EIGHT_BIT, Job
from bench.ours import LAYOUTS
from bench.peers import ALL, COLUMNS, GIVEN_NCHW
from bench.routes import ROUTES
from bench.table import Ratio, Table, figure
from bench.timing import Options, UnavailableError, WrongResultError
from bench.workloads import Workload

MOST_DRAWS = 10_000
SHOWN = 12
PATIENCE_SECONDS = 5  # a peer that needs longer is dropped from the row
SECONDS_A_CONTESTANT = 0.05
GRANTED = 3e-6  # seconds a call that count as no loss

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
Row = dict[str, float]
Routes = Mapping[str, Callable[[Job, str], bool]]  # whether each takes a job in a layout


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


def draw(options: Options, number: int, routes: Routes) -> Draw:
    rng = np.random.default_rng([options.seed, number])
    # Without a bound of its own for each draw, a few huge jobs would take nearly all the time.
    most_bytes = 1e6 * options.megabytes / _spread(rng, max(1, options.megabytes // 50))
    route = _pick(rng, list(routes))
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
        if size < most_bytes and routes[route](job, layout):
            return Draw(job, layout, route)


def _worst(rows: dict[str, Row], column: str) -> dict[str, Row]:
    rows = {name: row for name, row in rows.items() if column in row}
    order = sorted(rows, key=lambda name: (rows[name][column] + GRANTED) / rows[name]["roikit"])
    return {name: rows[name] for name in order[:SHOWN]}


def ranked(
    name: str,
    machine: str,
    options: Options,
    routes: Routes,
    measure: Callable[[Draw], tuple[Row, list[str]]],
) -> Iterator[Table]:
    """`measure` gives the seconds of "roikit", "floor" and "fastest peer", and any notes."""
    rows, faults, troubles = {}, [], 0
    absent: dict[str, None] = {}
    end = time.perf_counter() + options.seconds
    for number in filter(lambda number: options.wants(str(number)), range(MOST_DRAWS)):
        one = draw(options, number, routes)
        try:
            row, notes = measure(one)
        except (ModuleNotFoundError, UnavailableError) as reason:
            absent[f"The {one.route} route {NOT_RUN}: {reason}"] = None
        except (WrongResultError, ValueError, TypeError) as fault:
            faults.append(f"seed {options.seed}, draw {number}, {one}: {fault}")
        else:
            rows[f"{number}: {one}"] = row
            absent |= dict.fromkeys(note for note in notes if NOT_RUN in note)
            notes = [note for note in notes if note not in absent]
            troubles += len(notes)
            times = ", ".join(f"{column} {figure(value * 1e3)} ms" for column, value in row.items())
            print(f"{number}: {one}: {times}", *notes, sep="\n    ", file=sys.stderr)
        if time.perf_counter() > end:
            break

    to_peer = Ratio("fastest peer / roikit", ["fastest peer"], "roikit")
    ratios = [to_peer, Ratio("roikit / floor", ["roikit"], "floor")]
    contested = [row for row in rows.values() if "fastest peer" in row]
    losses = sum(row["roikit"] > row["fastest peer"] + GRANTED for row in contested)
    notes = [
        f"Seed {options.seed}, {len(rows)} draws of under {options.megabytes} MB."
        f" Of the {len(contested)} with a peer, roikit lost {losses} by more than 3 µs",
        *(f"Their geometric mean is {mean}x" for mean in to_peer.verdicts(rows)[:1]),
        f"{troubles} times a peer failed, disagreed with the reference or took too long",
        *absent,
    ]
    for key, column, remarks in (("peers", "fastest peer", notes), ("floor", "floor", [])):
        title, worst = f"The sweep's worst rows against the {key}", _worst(rows, column)
        yield Table(f"{name}-{key}", title, machine, ratios, "ms", worst, remarks, summarised=False)
    if faults:
        raise WrongResultError("\n".join(faults))


def _measure(options: Options, one: Draw) -> tuple[Row, list[str]]:
    contest = Contest(Table("sweep", "", ""), options, PATIENCE_SECONDS, SECONDS_A_CONTESTANT)
    ours = ROUTES[one.route].enter(one.job, one.layout, options.threads)
    contest.run("this draw", one.job, {"roikit": ours}, COLUMNS)
    (times,) = contest.table.rows.values()
    row = {column: times[column] for column in ("roikit", "floor") if column in times}
    if peers := [times[c] for c in (GIVEN_NCHW if one.layout == "NCHW" else ALL) if c in times]:
        row["fastest peer"] = min(peers)
    return row, contest.table.notes


def tables(options: Options) -> Iterator[Table]:
    routes = {name: route.takes for name, route in ROUTES.items()}
    return ranked("sweep", this_machine(options), options, routes, partial(_measure, options))
