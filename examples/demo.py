"""Cuts patches out of a photograph, then times a detector's pooler beside ONNX Runtime's.

Needs scikit-image, onnx and onnxruntime, and the checkout's bench/ folder.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw

import roikit

sys.path.append(str(Path(__file__).resolve().parents[1]))

from bench.job import Job
from bench.peers import onnxruntime
from bench.table import cpu_name
from bench.timing import alternate
from bench.workloads import WORKLOADS, channels_last

# (x1, y1, x2, y2) on NASA's portrait of Eileen Collins, which is in the public domain.
BOXES = {
    "gold": (140, 10, 315, 195),
    "cyan": (345, 2, 480, 290),
    "lime": (128, 344, 214, 430),
    "magenta": (270, 332, 338, 386),
}
PATCH = 128


def draw_patches(path: Path) -> None:
    photo = skimage.data.astronaut()  # [H,W,3], uint8
    boxes = [list(BOXES.values())]  # one list for each image
    pool = partial(roikit.roi_align, photo[None], boxes, aligned=True, layout="NHWC")
    columns = [pool(PATCH), pool(14), pool(7)]  # each is [K,size,size,3]

    height, width = photo.shape[:2]
    sheet = Image.new("RGB", (width + PATCH * len(columns), height))
    sheet.paste(Image.fromarray(photo))
    pen = ImageDraw.Draw(sheet)
    for row, (colour, box) in enumerate(BOXES.items()):
        pen.rectangle(box, outline=colour, width=2)
        for column, patches in enumerate(columns):
            left, top = width + PATCH * column, PATCH * row
            patch = Image.fromarray(patches[row]).resize((PATCH, PATCH), Image.Resampling.NEAREST)
            sheet.paste(patch, (left, top))
            pen.rectangle((left, top, left + PATCH - 1, top + PATCH - 1), outline=colour, width=2)
    sheet.save(path)
    print(f"Wrote {path}: {len(BOXES)} boxes, and their patches at {PATCH}, 14 and 7 bins a side.")


def time_pooler() -> None:
    job = Job(WORKLOADS["fpn-box"])
    workload, threads = job.workload, roikit.get_num_threads()
    ((peer_name, peer),) = onnxruntime.prepare(job, threads).items()
    assert peer.result
    expected = peer.result()

    contestants = {peer_name: peer.run}
    for layout, maps in {"NCHW": job.maps, "channels-last": map(channels_last, job.maps)}.items():
        pool = partial(
            roikit.multiscale_roi_align,
            list(maps),
            job.boxes,
            workload.output_size,
            workload.scales,
            workload.sampling_ratio,
            aligned=True,
        )
        patches = pool()
        np.testing.assert_allclose(patches, expected, atol=1e-4)
        contestants[f"roikit, {layout}"] = partial(pool, out=patches)

    print(
        f"\n{workload.name}: {len(job.boxes)} boxes on a pyramid of {len(job.maps)} maps"
        f" of {workload.channels} channels. The results agree."
        f"\n{cpu_name(threads)}, {roikit.info()['isa']}; {onnxruntime.VERSION}"
    )
    seconds = alternate(contestants, turns=5)
    for name, time in seconds.items():
        print(f"  {name:<22}{time * 1e3:8.2f} ms{seconds[peer_name] / time:7.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("demo.png"))
    draw_patches(parser.parse_args().picture)
    time_pooler()
