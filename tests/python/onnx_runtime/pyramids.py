"""Small exported pyramid poolers, their inputs, and tools to edit their graphs."""

import copy
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torchvision.ops import MultiScaleRoIAlign

from .exports import MAPS, STRIDES, Pooler, export_pooler, pooler_feed

IMAGE = (256, 320)


def random_maps(images=1, levels=4, dtype=np.float32):
    rng = np.random.default_rng(1)
    shapes = [(images, 5, IMAGE[0] // stride, IMAGE[1] // stride) for stride in STRIDES[:levels]]
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def random_boxes(count, seed=0, dtype=np.float32):
    """Boxes of every level, in no order."""
    rng = np.random.default_rng(seed)
    sides = rng.permutation(np.geomspace(60, 700, count))[:, None] * rng.uniform(0.9, 1, (count, 2))
    corner = rng.uniform(-20, 200, (count, 2))
    return np.hstack([corner, corner + sides]).astype(dtype)


def random_feed(images=1, levels=4, dtype=np.float32, count=12):
    boxes = [random_boxes(count, image, dtype) for image in range(images)]
    return pooler_feed(random_maps(images, levels, dtype), boxes)


@cache
def _exported(images, levels, dtype, pooler, settings):
    arrays = list(random_feed(images, levels, dtype).values())
    return export_pooler(
        Pooler(IMAGE, pooler(MAPS, (3, 4), 2)), arrays[:levels], arrays[levels:], **dict(settings)
    )


def exported(images=1, levels=4, dtype=np.float32, pooler=MultiScaleRoIAlign, **settings):
    return copy.deepcopy(_exported(images, levels, dtype, pooler, tuple(sorted(settings.items()))))


class Editor:
    """Changes a copy of an exported pooler. Nodes of one type are listed from the finest level."""

    def __init__(self, dynamo, pooler=MultiScaleRoIAlign):
        settings = {"dynamo": True} if dynamo else {"opset_version": 17}
        self._model = exported(pooler=pooler, **settings)
        self.graph = self._model.graph
        del self.graph.value_info[:]
        self.graph.output[0].type.tensor_type.ClearField("shape")
        self.aligns = self.nodes("RoiAlign")
        self.scatters = self.nodes("ScatterND", "ScatterElements")

    @property
    def model(self):
        """Without the nodes that edits left unread, which would prevent fusion by themselves."""
        while True:
            read = {name for node in self.graph.node for name in node.input}
            read |= {output.name for output in self.graph.output}
            unread = [node for node in self.graph.node if read.isdisjoint(node.output)]
            if not unread:
                return self._model
            for node in unread:
                self.graph.node.remove(node)

    def nodes(self, *types):
        return [node for node in self.graph.node if node.op_type in types]

    def producer(self, name):
        return next(node for node in self.graph.node if name in node.output)

    def upstream(self, name, *types):
        """The nearest node of these types, following first inputs."""
        node = self.producer(name)
        return node if node.op_type in types else self.upstream(node.input[0], *types)

    def row_gather(self, level):
        """The node that picks the level's boxes."""
        return self.producer(self.producer(self.aligns[level].input[1]).input[0])

    def equals(self, level):
        """The comparisons that pick the level's rows, for the split and for the merge."""
        ends = self.row_gather(level).input[1], self.scatters[level].input[1]
        return [self.upstream(name, "Equal") for name in ends]

    def constant(self, value):
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator, *inputs, **attributes):
        name = f"added{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def wrap(self, node, position, operator, *inputs, **attributes):
        node.input[position] = self.add(operator, node.input[position], *inputs, **attributes)

    def expose(self, name, element=onnx.TensorProto.FLOAT):
        self.graph.output.append(helper.make_tensor_value_info(name, element, None))

    def renumber(self, level, number):
        for equal in self.equals(level):
            equal.input[1] = self.constant(number)


def set_attribute(node, name, value):
    others = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*others, helper.make_attribute(name, value)])
