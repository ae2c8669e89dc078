"""Large NumPy results reuse the memory of earlier ones, but only what nobody can see."""

import weakref

import numpy as np
import pytest

import roikit
from roikit import _memory


@pytest.fixture(autouse=True)
def _nothing_kept():
    _memory.forget()
    yield
    _memory.forget()


def filled(value, boxes=32):
    """A result of 1 MB a box."""
    features = np.full((1, 16, 2, 2), value, np.float32)
    return roikit.crop_and_resize(
        features, [[0, 0, 0, 0]] * boxes, [0] * boxes, (128, 128), layout="NCHW"
    )


def test_a_lone_result_is_not_kept():
    memory = weakref.ref(filled(1).base)
    assert memory() is None


def test_a_result_takes_the_memory_of_one_that_was_a_little_larger():
    filled(1, 44)
    memory = weakref.ref(filled(2, 44).base)
    assert filled(3, 40).base is memory()
    assert filled(4, 48).base is not memory()
    assert filled(5, 32).base is not memory()


HOLDERS = {
    "array": lambda result: result,
    "view": lambda result: result[3, 3],
    "buffer": memoryview,
    "DLPack": np.from_dlpack,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_memory_that_is_held_is_left_alone(hold):
    filled(0)
    held = hold(filled(1))
    assert (filled(2) == 2).all()
    assert (np.asarray(held) == 1).all()


def test_a_result_is_writeable_whatever_became_of_the_last():
    filled(0)
    filled(1).base.flags.writeable = False
    assert filled(2).flags.writeable
