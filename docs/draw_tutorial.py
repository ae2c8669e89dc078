"""Draws the tutorial's pictures into docs/images, or into the folder given. Needs Matplotlib.

Every sample and weight is read from roikit itself. Pooling a map that holds each pixel's own
position gives the samples, and the gradient of one bin gives the weight of each pixel in it.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Polygon, Rectangle
from numpy.typing import NDArray

import roikit

Array = NDArray[Any]

HEIGHT, WIDTH = 8, 10
SHAPE = (1, 1, HEIGHT, WIDTH)
CENTRES = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)))[None] + 0.5  # x, then y
BOX = (1.7, 1.4, 8.4, 6.6)
ROWS = [[0, *BOX]]
FIRST_BIN = np.array([[[[1.0, 0], [0, 0]]]])
INK, BOX_COLOUR = "#1b1b1b", "#d1495b"


def panels(count: int) -> tuple[Figure, Sequence[Axes]]:
    figure, axes = plt.subplots(1, count, figsize=(9.6, 7.7 / count + 0.65), layout="constrained")
    return figure, axes


def draw_map(axes: Axes, title: str, weights: Array) -> None:
    """Pixel (x, y) covers the square from (x, y) to (x + 1, y + 1)."""
    height, width = weights.shape
    top = 1.5 * weights.max() or 1
    axes.pcolormesh(weights, cmap="Blues", vmin=0, vmax=top, edgecolors="#c8d0d8", linewidth=0.5)
    axes.set(xticks=range(0, width + 1, 2), yticks=range(0, height + 1, 2), aspect="equal")
    axes.set_title(title, fontsize=10)
    axes.tick_params(labelsize=8, length=0)
    axes.invert_yaxis()


def draw_box(axes: Axes, box: Sequence[float], bins: tuple[int, int] = (2, 2)) -> None:
    x1, y1, x2, y2 = box
    axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=BOX_COLOUR, lw=2))
    axes.hlines(np.linspace(y1, y2, bins[0] + 1)[1:-1], x1, x2, BOX_COLOUR, lw=0.8)
    axes.vlines(np.linspace(x1, x2, bins[1] + 1)[1:-1], y1, y2, BOX_COLOUR, lw=0.8)


def draw_samples(axes: Axes, positions: Array) -> None:
    axes.plot(positions[0].ravel(), positions[1].ravel(), "o", color=INK, markersize=3)


def align() -> Figure:
    figure, axes = panels(3)
    for panel, aligned, ratio in zip(axes, [False, True, True], [2, 2, -1], strict=True):
        weights = roikit.roi_align_backward(FIRST_BIN, ROWS, SHAPE, 1, ratio, aligned)
        draw_map(panel, f"aligned={aligned}, sampling_ratio={ratio}", weights[0, 0])
        draw_box(panel, BOX)
        sides = np.subtract(BOX[:1:-1], BOX[1::-1])
        grid = np.ceil(sides / 2).astype(int) if ratio < 0 else np.full(2, ratio)
        draw_samples(panel, roikit.roi_align(CENTRES, ROWS, 2 * grid, 1, 1, aligned)[0])
    return figure


def pool() -> Figure:
    figure, (whole, precise, crop) = panels(3)
    mean: Any = {"mode": "avg", "convention": "megengine"}  # its bins are those of the maximum
    draw_map(whole, "roi_pool", roikit.roi_pool_backward(FIRST_BIN, ROWS, SHAPE, **mean)[0, 0])
    draw_box(whole, BOX)

    weights = roikit.precise_roi_pool_backward(FIRST_BIN, ROWS, SHAPE)
    draw_map(precise, "precise_roi_pool", weights[0, 0])
    draw_box(precise, BOX)

    corners = (np.reshape(BOX, (2, 2)) - 0.5) / (WIDTH - 1, HEIGHT - 1)
    boxes = corners[:, ::-1].reshape(1, 4)
    first = np.eye(1, 12).reshape(1, 1, 3, 4)
    weights = roikit.crop_and_resize_backward(first, boxes, [0], SHAPE, layout="NCHW")
    draw_map(crop, "crop_and_resize, crop_size=(3, 4)", weights[0, 0])
    draw_box(crop, BOX, (1, 1))
    draw_samples(crop, roikit.crop_and_resize(CENTRES, boxes, [0], (3, 4), layout="NCHW")[0])
    return figure


def position_sensitive() -> Figure:
    figure, axes = panels(4)
    weights = roikit.ps_roi_align_backward(np.ones((1, 1, 2, 2)), ROWS, (1, 4, HEIGHT, WIDTH), 1, 2)
    samples = roikit.roi_align(CENTRES, ROWS, 4, 1, 1, aligned=True)[0].reshape(2, 2, 2, 2, 2)
    for channel, panel in enumerate(axes):
        row, column = divmod(channel, 2)
        draw_map(panel, f"channel {channel} gives bin ({row}, {column})", weights[0, channel])
        draw_box(panel, BOX)
        draw_samples(panel, samples[:, row, :, column])
    return figure


def rotated() -> Figure:
    figure, axes = panels(3)
    cases: list[tuple[str, float, str, Any]] = [
        ('"detectron2": degrees', 30, "30", {"convention": "detectron2"}),
        ('"mmcv", "openvino": radians', np.pi / 6, "π/6", {"convention": "mmcv"}),
        ("clockwise=True", np.pi / 6, "π/6", {"convention": "mmcv", "clockwise": True}),
    ]
    centre = np.array([4.5, 4])
    for panel, (title, angle, label, options) in zip(axes, cases, strict=True):
        rows = [[0, *centre, 6, 3, angle]]
        weights = roikit.roi_align_rotated_backward(FIRST_BIN, rows, SHAPE, 1, 2, **options)
        draw_map(panel, title, weights[0, 0])
        samples = roikit.roi_align_rotated(CENTRES, rows, 4, 1, 1, **options)[0]
        draw_samples(panel, samples)
        corners = centre + (samples[:, [0, 0, 3, 3], [0, 3, 3, 0]].T - centre) * 4 / 3
        panel.add_patch(Polygon(corners, fill=False, color=BOX_COLOUR, lw=2))

        along = (corners[1] - corners[0]) / 6
        turn = float(np.degrees(np.arctan2(along[1], along[0])))
        panel.plot(*np.transpose([centre, centre + np.array([5, 0])]), "--", color=INK, lw=0.8)
        arrow = {"arrowstyle": "->", "color": INK}
        panel.annotate("", centre + 5.2 * along, centre, arrowprops=arrow)
        panel.add_patch(Arc(centre, 8, 8, theta1=min(turn, 0), theta2=max(turn, 0), color=INK))
        panel.text(centre[0] + 4.1, centre[1] + 2.4 * along[1], label, va="center")
    return figure


def pyramid() -> Figure:
    figure, axes = panels(4)
    height, width, strides = 512, 640, [4, 8, 16, 32]
    boxes = np.array(
        [
            [40, 50, 100, 130],
            [500, 380, 600, 470],
            [330, 60, 520, 190],
            [60, 300, 170, 470],
            [200, 150, 480, 420],
            [30, 25, 610, 490],
        ]
    )
    maps = [np.full((1, 1, height // s, width // s), float(s)) for s in strides]
    chosen = roikit.multiscale_roi_align(maps, [boxes], 1, [1 / s for s in strides]).ravel()
    sides = ["under 112", "112 to 224", "224 to 448", "448 and more"]
    for panel, stride, side in zip(axes, strides, sides, strict=True):
        panel.hlines(range(0, height, stride), 0, width, "#c8d0d8", lw=0.3, zorder=0)
        panel.vlines(range(0, width, stride), 0, height, "#c8d0d8", lw=0.3, zorder=0)
        panel.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], aspect="equal")
        panel.set_title(f"scale 1/{stride}: √area {side}", fontsize=10)
        for box in boxes[chosen.round() == stride]:
            draw_box(panel, box, (1, 1))
    return figure


def other_dimensions() -> Figure:
    figure, (line, *slices) = panels(4)
    rows = [[0, BOX[0], BOX[2]]]
    weights = roikit.roi_align_1d_backward(FIRST_BIN[0, :, :1], rows, (1, 1, WIDTH), 1, 2)
    draw_map(line, "roi_align_1d", weights[0])
    draw_box(line, (BOX[0], 0, BOX[2], 1), (1, 2))
    x = roikit.roi_align_1d(CENTRES[:, 0, :1], rows, 4, 1, 1).ravel()
    draw_samples(line, np.stack([x, np.full(4, 0.5)]))
    line.set(yticks=[])

    rows = [[0, *BOX[:2], 0.6, *BOX[2:], 2.6]]
    weights = roikit.roi_align_3d_backward(FIRST_BIN[None], rows, (1, 1, 3, HEIGHT, WIDTH), 1, 2)
    for z, panel in enumerate(slices):
        draw_map(panel, f"roi_align_3d, slice {z}", weights[0, 0, z])
        panel.collections[0].set_clim(0, 1.5 * weights.max())
        draw_box(panel, BOX)
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "images"
    for draw in (align, pool, position_sensitive, rotated, pyramid, other_dimensions):
        draw().savefig(folder / f"{draw.__name__}.png", dpi=100, metadata={"Software": None})
