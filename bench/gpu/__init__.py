"""CUDA and OpenCL beside torchvision and the memory floor, on the first CUDA card."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from statistics import median

import torch

import roikit
from bench import sweep
from bench.check import Checker
from bench.gpu import cuda, opencl
from bench.job import Entry, Job
from bench.ours import Operands
from bench.table import UNITS, Ratio, Table, figure
from bench.timing import Options, SelfTimed, UnavailableError, WrongResultError
from bench.workloads import WORKLOADS

Row = dict[str, float]
ROUTES: dict[str, Callable[[Operands], Entry]] = {"CUDA": cuda.ours, "OpenCL": opencl.ours}
LAYOUTS = ("NHWC", "NCHW")
ALIGN = ("fpn-box", "fpn-mask", "fpn-train", "single", "c4", "crops", "fpn-train-16")
DIRECTIONS = ("forward", "backward")
CALLS_A_TURN = 2


def card() -> str:
    devices = roikit.info()["devices"]
    if "cuda:0" not in devices or not torch.cuda.is_available():
        raise UnavailableError("there is no CUDA card, or PyTorch was built without CUDA")
    return f"{devices['cuda:0']}, torchvision {cuda.PEER_VERSION}"


def measure(job: Job, ours: Mapping[str, Entry], options: Options) -> Row:
    """Checks our results, then times every contestant in turns. The first turn warms up."""
    checker = Checker(job)
    entries = dict(ours)
    in_float32 = job if job.dtype == "float32" else replace(job, dtype="float32", to_float=False)
    if options.peers and (theirs := cuda.peer(in_float32)):
        entries = {"torchvision": theirs} | entries
    for column, entry in ours.items():
        if entry.result and (fault := checker.fault(job.sample(entry.result()), entry.rules)):
            raise WrongResultError(f"{job.workload.name} {job.direction}, {column}: {fault}")
    timers = {column: entry.run for column, entry in entries.items()} | {"floor": cuda.floor(job)}
    seconds: dict[str, list[float]] = {column: [] for column in timers}
    for _ in range(1 + CALLS_A_TURN * options.turns):
        for column, timer in timers.items():
            assert isinstance(timer, SelfTimed)
            seconds[column].append(timer.call())
    return {column: median(values[1:]) for column, values in seconds.items()}


def in_both_layouts(job: Job, options: Options, *, with_opencl: bool = False) -> Row:
    ours = {}
    for layout in LAYOUTS:
        operands = Operands(job, layout)
        ours[layout] = cuda.ours(operands)
        if with_opencl:
            ours[f"OpenCL {layout}"] = opencl.ours(operands)
    return measure(job, ours, options)


def rows_of(
    jobs: Mapping[str, Job], options: Options, *, with_opencl: bool = False
) -> dict[str, Row]:
    """Prints each row as it comes, so that a run that is cut short still yields figures."""
    rows = {}
    for name, job in jobs.items():
        if options.wants(name.partition(" ")[0]):
            row = in_both_layouts(replace(job, seed=options.seed), options, with_opencl=with_opencl)
            times = ", ".join(f"{key} {figure(row[key] / UNITS['µs'])}" for key in row)
            title = f"{job.workload.name} {job.kind} {job.direction} {job.dtype}"
            print(f"{title}, in µs: {times}", file=sys.stderr, flush=True)
            rows[name] = row
    return rows


def both_ways(*names: str) -> dict[str, Job]:
    """Each name is a workload, perhaps with a mode."""
    jobs = {}
    for name in names:
        workload, _, mode = name.partition(" ")
        for direction in DIRECTIONS:
            jobs[f"{name} {direction}"] = Job.of(WORKLOADS[workload], direction, mode)
    return jobs


def table(
    name: str, title: str, rows: Mapping[str, Row], ratios: list[Ratio], *columns: str
) -> Table:
    kept = {
        key: {column: row[column] for column in columns if column in row}
        for key, row in rows.items()
    }
    return Table(f"gpu-{name}", title, card(), ratios, "µs", kept)


def against_torchvision(
    name: str, title: str, rows: Mapping[str, Row], *targets: tuple[float | None, float]
) -> Table:
    ratios = [
        Ratio(f"torchvision / {layout}", ["torchvision"], layout, *target)
        for layout, target in zip(LAYOUTS, targets, strict=True)
    ]
    return table(name, title, rows, ratios, "torchvision", *LAYOUTS, "floor")


def has_opencl() -> bool:
    try:
        opencl.device()
    except UnavailableError:
        return False
    return "opencl:0" in roikit.info()["devices"]


def align(options: Options) -> Iterator[Table]:
    for direction, targets in zip(DIRECTIONS, (((6, 3), (4, 2)), ((7, 3), (5, 2))), strict=True):
        rows = rows_of({name: Job(WORKLOADS[name], direction) for name in ALIGN}, options)
        yield against_torchvision(direction, f"RoIAlign {direction} on CUDA", rows, *targets)


def on_opencl(options: Options) -> Iterator[Table]:
    if has_opencl():
        rows = rows_of(both_ways(*ALIGN), replace(options, peers=False), with_opencl=True)
        ratios = [Ratio(f"CUDA / OpenCL, {x}", [x], f"OpenCL {x}", 0.7, 0.5) for x in LAYOUTS]
        columns = (*LAYOUTS, *(f"OpenCL {layout}" for layout in LAYOUTS))
        yield table("opencl", "RoIAlign on OpenCL beside CUDA", rows, ratios, *columns)


def types(options: Options) -> Iterator[Table]:
    rows: dict[str, Row] = {}
    dtypes = ("float32", "float16", "bfloat16", "uint8")
    for dtype in dtypes:
        jobs = both_ways("fpn-box", "fpn-mask", "vgg-pool", "frame")
        typed = {
            name: replace(job, dtype=dtype)
            for name, job in jobs.items()
            if dtype != "uint8" or job.direction == "forward"
        }
        for name, row in rows_of(typed, replace(options, peers=False)).items():
            for layout in LAYOUTS:
                rows.setdefault(f"{name}, {layout}", {})[dtype] = row[layout]
    ratios = [Ratio(f"float32 / {dtype}", ["float32"], dtype, least=1) for dtype in dtypes[1:]]
    yield table("types", "Element types on CUDA", rows, ratios, *dtypes)


def others(options: Options) -> Iterator[Table]:
    rows = rows_of(both_ways("small"), options)
    yield against_torchvision("small", "A small call on CUDA", rows, (None, 1), (None, 1))
    rows = rows_of(both_ways("vgg-pool", "rfcn", "rfcn-pool"), options)
    yield against_torchvision("others", "Other operators on CUDA", rows, (3, 1.5), (3, 1.5))
    jobs = both_ways(
        "aerial", "precise", "segments", "volume", "frame", "tf-features", "single max"
    )
    jobs |= {f"{name} boxes": Job(WORKLOADS[name], "boxes") for name in ("precise", "frame")}
    ratios = [Ratio(f"{layout} / floor", [layout], "floor", most=4) for layout in LAYOUTS]
    title = "Operators that torchvision lacks, on CUDA"
    yield table("peerless", title, rows_of(jobs, options), ratios, *LAYOUTS, "floor")


def tables(options: Options) -> Iterator[Table]:
    card()
    # OpenCL comes last, since its driver builds each kernel on first use.
    for some in (align, others, types, on_opencl):
        yield from some(options)


def swept(options: Options) -> Iterator[Table]:
    def measure_draw(draw: sweep.Draw) -> tuple[Row, list[str]]:
        ours = ROUTES[draw.route](Operands(draw.job, draw.layout))
        row = measure(draw.job, {"roikit": ours}, options)
        return {key.replace("torchvision", "fastest peer"): row[key] for key in row}, []

    machine = card()
    routes = {
        route: lambda _job, _layout: True for route in ROUTES if route == "CUDA" or has_opencl()
    }
    return sweep.ranked("gpu-sweep", machine, options, routes, measure_draw)
