import numpy as np
import tensorflow as tf
from exchange import serve


def crop_and_resize(maps, boxes, bins, grad, **options):
    image, corners = tf.Variable(maps[0].transpose(0, 2, 3, 1)), tf.Variable(boxes[:, 1:])
    with tf.GradientTape() as tape:
        images = boxes[:, 0].astype(np.int32)
        output = tf.image.crop_and_resize(image, corners, images, bins, **options)
    by_image, by_box = tape.gradient(output, [image, corners], grad.transpose(0, 2, 3, 1))
    return {
        "output": output.numpy().transpose(0, 3, 1, 2),
        "map_gradients": [by_image.numpy().transpose(0, 3, 1, 2)],
        "box_gradient": by_box.numpy(),
    }


serve(f"TensorFlow {tf.__version__}", crop_and_resize)
