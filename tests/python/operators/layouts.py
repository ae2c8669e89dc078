"""Ways to lay an NCHW array out in memory, with a filler all around it."""

from dataclasses import dataclass

import numpy as np

MARGIN = 128  # elements before and after


@dataclass(frozen=True)
class Layout:
    name: str
    axes: str = "NCHW"  # roikit's `layout`
    block: int = 0
    view: str = "dense"

    def __str__(self):
        return self.name

    def keywords(self, channels):
        return {"layout": self.axes} | ({"channels": channels} if self.block else {})

    def shape(self, nchw):
        n, c, *size = nchw
        if not self.block:
            return (n, *size, c) if self.axes == "NHWC" else (n, c, *size)
        blocks = -(-c // self.block)
        return (*((n, blocks) if self.axes == "NCHWc" else (blocks, n)), *size, self.block)

    def allocate(self, nchw, dtype):
        """An array of filler, and the memory that holds it."""
        shape, dtype = np.array(self.shape(nchw)), np.dtype(dtype)
        order, steps, spare = np.arange(len(shape)), 1, 0
        if self.view == "channels last":
            order = np.array([0, *order[2:], 1])
        elif self.view == "transposed":
            order = order[::-1]
        elif self.view == "every other":
            steps = 2
        elif self.view == "reversed":
            steps = -1
        elif self.view == "window":
            spare = 1
        whole = shape * abs(steps) + 2 * spare
        memory = np.full(whole.prod() + 3 * MARGIN, filler(dtype), dtype)
        start = MARGIN + -memory.ctypes.data % 64 // dtype.itemsize + (self.view == "unaligned")
        array = memory[start : start + whole.prod()].reshape(whole[order])
        cut = slice(1, -1) if spare else slice(None, None, steps)
        return array.transpose(np.argsort(order))[(cut,) * len(shape)], memory

    def pack(self, nchw):
        """Padding lanes hold the filler too."""
        array, _ = self.allocate(nchw.shape, nchw.dtype)
        if self.block:
            n, c, *size = nchw.shape
            padded = np.full((n, c + -c % self.block, *size), filler(nchw.dtype), nchw.dtype)
            padded[:, :c] = nchw
            lanes = padded.reshape(n, padded.shape[1] // self.block, self.block, *size)
            lanes = np.moveaxis(lanes, 2, -1)
            array[...] = lanes if self.axes == "NCHWc" else lanes.swapaxes(0, 1)
        else:
            array[...] = np.moveaxis(nchw, 1, -1) if self.axes == "NHWC" else nchw
        return array

    def unpack(self, array, channels, padding=0):
        """An NCHW copy. Checks the padding lanes."""
        if not self.block:
            return np.array(np.moveaxis(array, -1, 1) if self.axes == "NHWC" else array, order="C")
        lanes = np.moveaxis(array if self.axes == "NCHWc" else array.swapaxes(0, 1), -1, 2)
        nchw = lanes.reshape(len(lanes), lanes.shape[1] * self.block, *lanes.shape[3:])
        assert np.all(nchw[:, channels:] == padding), f"padding lanes are not {padding}"
        return nchw[:, :channels].copy()


def filler(dtype):
    return 113 if np.dtype(dtype).kind in "iu" else np.nan


def holds_only_filler(memory):
    return np.array_equal(memory, np.full_like(memory, filler(memory.dtype)), equal_nan=True)


NCHW, NHWC = Layout("NCHW"), Layout("NHWC", "NHWC")
LAYOUTS = [
    NCHW,
    NHWC,
    Layout("nChw4c", "NCHWc", 4),
    Layout("nChw8c", "NCHWc", 8),
    Layout("nChw16c", "NCHWc", 16),
    Layout("Cnhw4c", "CNHWc", 4),
]
VIEWS = [
    Layout("Cnhw8c", "CNHWc", 8),
    Layout("channels_last", view="channels last"),
    Layout("transposed", view="transposed"),
    Layout("NCHW_every_other", view="every other"),
    Layout("NCHW_reversed", view="reversed"),
    Layout("NCHW_window", view="window"),
    Layout("NCHW_unaligned", view="unaligned"),
    Layout("NHWC_reversed", "NHWC", view="reversed"),
    Layout("NHWC_window", "NHWC", view="window"),
    Layout("NHWC_unaligned", "NHWC", view="unaligned"),
    Layout("nChw8c_every_other", "NCHWc", 8, "every other"),
]
