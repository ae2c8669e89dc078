"""How much of its maps a workload has to read: the input side of the memory floor."""

import math

import numpy as np

from bench.workloads import Array, Workload


def touched_elements(workload: Workload, boxes: Array) -> int:
    """The map elements that at least one box reads, each counted once."""
    rotated = workload.operator == "roi_align_rotated"
    levels = workload.levels(boxes)
    pixels = 0
    for level, (scale, shape) in enumerate(zip(workload.scales, workload.map_shapes, strict=True)):
        for image in range(workload.batch):
            rows = boxes[(levels == level) & (boxes[:, 0] == image), 1:].astype(np.float64)
            if len(rows):
                pixels += (_rotated if rotated else _upright)(workload, rows, scale, shape[2:])
    return pixels * workload.output_shape[1]


def _upright(workload: Workload, boxes: Array, scale: float, sides: tuple[int, ...]) -> int:
    rank = len(sides)
    axes = [
        _axis(workload, boxes[:, column] * scale, boxes[:, column + rank] * scale, side)
        for column, side in zip(reversed(range(rank)), sides, strict=True)
    ]
    across = np.ones((len(boxes), 1), np.float32)
    for axis in axes[:-1]:
        across = (across[:, :, None] * axis[:, None, :]).reshape(len(boxes), -1)
    return int(np.count_nonzero(across.T @ axes[-1]))


def _axis(workload: Workload, low: Array, high: Array, side: int) -> Array:
    """[box, pixel]: 1 where the box reads the pixel. Position-sensitive bins get a range each."""
    bins = workload.output
    groups = bins if workload.operator.startswith("ps_") else 1
    read = np.zeros((len(low), groups, side), np.float32)
    samples = bins if workload.operator == "crop_and_resize" else bins * workload.sampling_ratio
    shift = 0.5 if "align" in workload.operator else 0.0
    low, length = low[:, None, None] - shift, (high - low)[:, None, None]
    if samples:
        at = low + length * ((np.arange(samples) + 0.5) / samples).reshape(groups, -1)
        for tap in (np.floor(at), np.ceil(at)):
            np.put_along_axis(read, tap.clip(0, side - 1).astype(np.int64), 1, axis=2)
    else:
        start = low + length * np.arange(groups)[:, None] / groups
        pixel = np.arange(side)
        read[(pixel >= np.floor(start)) & (pixel <= np.ceil(start + length / groups))] = 1
    return read.reshape(len(low), -1)


def _rotated(workload: Workload, boxes: Array, scale: float, sides: tuple[int, ...]) -> int:
    read = np.zeros(sides, bool)
    for *box, angle in boxes:
        x, y, width, height = (value * scale for value in box)
        counts = (
            workload.output * (workload.sampling_ratio or math.ceil(side / workload.output))
            for side in (width, height)
        )
        along, down = ((np.arange(count) + 0.5) / count - 0.5 for count in counts)
        at = (along * width + 1j * down[:, None] * height) * np.exp(-1j * angle)
        rows, columns = at.imag + y - 0.5, at.real + x - 0.5
        inside = (rows >= 0) & (rows < sides[0] - 1) & (columns >= 0) & (columns < sides[1] - 1)
        top, left = rows[inside].astype(np.int64), columns[inside].astype(np.int64)
        for row in (top, top + 1):
            read[row, left] = read[row, left + 1] = True
    return int(read.sum())
