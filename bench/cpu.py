"""The suites that set roikit beside its peers and the floor."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

import roikit
from bench.contest import Contest, new_table
from bench.job import Entry, Job
from bench.ours import Operands
from bench.peers import ALL, COLUMNS, GIVEN_NCHW
from bench.table import Ratio, Table
from bench.timing import Options
from bench.workloads import ROI_ALIGN, WORKLOADS, Workload

PLAIN = ("NHWC", "NCHW")


def jobs(*names: str) -> dict[str, Job]:
    """Rows named "workload [mode] [backward or boxes]"."""
    rows = {}
    for name in names:
        workload, *words = name.split()
        direction = words.pop() if words and words[-1] in {"backward", "boxes"} else "forward"
        rows[name] = Job.of(WORKLOADS[workload], direction, *words)
    return rows


def in_both_layouts(rows: Mapping[str, Job]) -> dict[str, Job]:
    """Each row's last word is its layout."""
    return {f"{name} {layout}": job for name, job in rows.items() for layout in PLAIN}


def beside_peers(
    table: Table,
    rows: Mapping[str, Job],
    options: Options,
    peers: Collection[str] = COLUMNS,
    layouts: Collection[str] = PLAIN,
) -> Table:
    contest = Contest(table, options)
    for row, job in contest.picked(rows):
        operands = {name: Operands(job, name) for name in layouts}
        ours = {name: operands[name].entry() for name in layouts}
        ours |= {f"{name}, new": operands[name].entry(allocate=True) for name in PLAIN}
        contest.run(row, job, ours, peers)
    return contest.finish()


def _for_this_cpu(avx512: float, avx2: float) -> float:
    """The peers' own speed varies with the CPU, so there are two sets of targets."""
    return avx512 if roikit.info()["isa"] == "avx512" else avx2


def _align_ratios() -> list[Ratio]:
    return [
        Ratio("OpenVINO node / NHWC", ["OpenVINO node"], "NHWC", _for_this_cpu(8, 5), 3),
        Ratio("fastest given NCHW / NCHW", GIVEN_NCHW, "NCHW", _for_this_cpu(15, 12), 4),
        Ratio("fastest / NHWC", ALL, "NHWC"),
    ]


def align(options: Options) -> Iterator[Table]:
    table = new_table("align", "RoIAlign", options, _align_ratios())
    yield beside_peers(table, jobs(*(workload.name for workload in ROI_ALIGN)), options)


def shapes(options: Options) -> Iterator[Table]:
    single, pyramid = WORKLOADS["single"], WORKLOADS["fpn-box"]
    coarse = replace(single, strides=(16,), boxes_per_image=300)
    workloads = {
        "6-boxes": replace(pyramid, boxes_per_image=6),
        "2000-boxes": replace(pyramid, boxes_per_image=2000),
        "3-channels": replace(single, channels=3, strides=(1,), boxes_per_image=100, output=28),
        "17-channels": replace(single, channels=17, strides=(4,)),
        "96-channels": replace(pyramid, channels=96, boxes_per_image=300),
        "490-channels": replace(coarse, channels=490),
        "2048-channels": replace(coarse, channels=2048, strides=(32,), boxes_per_image=100),
        "batch-8": replace(single, batch=8, channels=128, boxes_per_image=128, sampling_ratio=0),
    }
    peers = ("onnxruntime", "openvino", "mnn", "tvm")  # the fastest on some row of `align`
    table = new_table("shapes", "RoIAlign on other shapes", options, _align_ratios())
    yield beside_peers(table, {name: Job(one) for name, one in workloads.items()}, options, peers)


def one_box(options: Options) -> Iterator[Table]:
    """The cost of a call itself, written as a user would write it."""
    table = new_table("one-box", "One box on a 16x16 map of 8 channels", options, unit="µs")
    table.notes.append("The target is a call in under 5 µs")
    contest = Contest(table, options)
    tiny = Workload("one-box", "roi_align", 1, (16, 16), (1,), 8, 1, 2, 2, box_scale=4)
    for row, job in contest.picked({"2x2": Job(tiny), "7x7": Job(replace(tiny, output=7))}):
        contestants = contest.checked(row, job, _plain_calls(job))
        contestants |= contest.others(row, job, ("torchvision", "onnxruntime"))
        contestants.pop("floor", None)  # at this size it is the cost of ctypes
        contest.time(row, contestants)
    yield contest.finish()


def _plain_calls(job: Job) -> dict[str, Entry]:
    features, boxes, size = job.maps[0], job.boxes, job.workload.output
    out = np.empty(job.workload.output_shape, np.float32)
    calls = {
        "NCHW": lambda: roikit.roi_align(features, boxes, size, 1.0, 2, True, out=out),
        "NCHW, new": lambda: roikit.roi_align(features, boxes, size, 1.0, 2, True),
    }
    return {column: Entry(call, call) for column, call in calls.items()}


def pool(options: Options) -> Iterator[Table]:
    targets = _for_this_cpu(2.5, 6), _for_this_cpu(2, 4)
    ratios = [
        Ratio("OpenVINO node / NHWC", ["OpenVINO node"], "NHWC", *targets),
        Ratio("OpenVINO node / nChw8c", ["OpenVINO node"], "nChw8c", *targets),
        Ratio("OpenVINO / NCHW", ["OpenVINO"], "NCHW", *targets),
        Ratio("fastest / NHWC", ALL, "NHWC"),
    ]
    table = new_table("pool", "Max RoIPool", options, ratios)
    yield beside_peers(table, jobs("vgg-pool"), options, layouts=(*PLAIN, "nChw8c"))


def backward(options: Options) -> Iterator[Table]:
    ratios = [Ratio(f"torchvision / {name}", ["torchvision"], name, 100, 30) for name in PLAIN]
    ratios.append(Ratio("fastest / NHWC", ALL, "NHWC"))
    table = new_table("backward", "RoIAlign backward", options, ratios)
    rows = {workload.name: Job(workload, "backward") for workload in ROI_ALIGN}
    yield beside_peers(table, rows, options, ("torchvision", "mnn"))  # mmcv is as torchvision


def others(options: Options) -> Iterator[Table]:
    rows = jobs(
        "fpn-box max",
        "fpn-mask max backward",
        "single tapmax",
        "vgg-pool backward",
        "vgg-pool bilinear",
        "rfcn",
        "rfcn backward",
        "rfcn-pool",
        "rfcn-pool backward",
        "aerial",
        "aerial backward",
        "frame",
        "frame nearest",
        "frame backward",
        "frame boxes",
        "tf-features",
        "tf-features backward",
        "tf-features boxes",
    )
    rows["frame uint8 to float32"] = replace(rows["frame"], dtype="uint8", to_float=True)
    ratios = [
        Ratio("fastest / NHWC", ALL, "NHWC", 8, 2),
        Ratio("fastest given NCHW / NCHW", GIVEN_NCHW, "NCHW", 8, 2),
    ]
    table = new_table("others", "Other operators, modes and passes", options, ratios)
    yield beside_peers(table, rows, options)


def peerless(options: Options) -> Iterator[Table]:
    rows = jobs(
        "vgg-pool avg",
        "vgg-pool avg backward",
        "vgg-pool bilinear backward",
        "single tapmax backward",
        "fpn-box boxes",
        "precise",
        "precise backward",
        "precise boxes",
        "segments",
        "segments backward",
        "volume",
        "volume backward",
    )
    ratios = [Ratio(f"{name} / floor", [name], "floor", most=4) for name in PLAIN]
    table = new_table("peerless", "Operators that none of the peers has", options, ratios)
    yield beside_peers(table, rows, options, peers=())
