import os
from functools import partial

import numpy as np
import tensorflow as tf

from bench.job import EIGHT_BIT, Entry, Job

VERSION = f"TensorFlow {tf.__version__}"
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ["OMP_NUM_THREADS"]))


def prepare(job: Job, _threads: int) -> dict[str, Entry]:
    if job.operator != "crop_and_resize":
        return {}
    image = tf.constant(np.moveaxis(job.maps[0], 1, -1))
    boxes, images = map(tf.constant, job.box_arguments())
    shared = {"boxes": boxes, "box_ind": images, "method": job.arguments[0]}
    if job.direction == "forward":
        scale, zero_point = EIGHT_BIT.get(job.dtype, (1, 0))
        size = tf.constant(job.workload.output_size)
        shared |= {"crop_size": size, "extrapolation_value": zero_point}
        run = partial(tf.raw_ops.CropAndResize, image=image, **shared)
        entry = Entry(run, lambda: (np.moveaxis(run().numpy(), -1, 1) - zero_point) * scale)
        return {"TensorFlow": entry}
    shared["grads"] = tf.constant(np.moveaxis(job.grad, 1, -1))
    if job.direction == "boxes":
        run = partial(tf.raw_ops.CropAndResizeGradBoxes, image=image, **shared)
        return {"TensorFlow": Entry(run, lambda: run().numpy())}
    size = tf.shape(image)
    run = partial(tf.raw_ops.CropAndResizeGradImage, image_size=size, T=tf.float32, **shared)
    return {"TensorFlow": Entry(run, lambda: [np.moveaxis(run().numpy(), -1, 1)])}
