"""Reuses the memory of large results on the CPU, once the caller has let go of them.

The system takes longer to clear new pages than a call takes to fill them, and neither NumPy nor
PyTorch has a cache for them. Only sizes that recur are kept, so a lone call holds on to nothing.
"""

import sys
import threading
from collections import deque
from copy import copy
from typing import Any, ClassVar

import numpy as np

_MOST_KEPT = 256 << 20


class Block:
    """The memory of one result. This class makes NumPy's."""

    room: ClassVar[float] = 1.25
    """A block serves results up to so many times smaller, as the number of boxes varies."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.memory: Any = self.allocate()  # None once it is let go of

    def allocate(self) -> Any:
        return np.empty(self.size, np.uint8)

    def is_as_new(self) -> bool:
        return bool(self.memory.flags.writeable and self.memory.nbytes == self.size)

    def is_free(self) -> bool:
        # The two references are the field and the argument.
        return self.memory is not None and sys.getrefcount(self.memory) == 2 and self.is_as_new()


_recent: deque[Block] = deque(maxlen=16)  # the newest first
_lock = threading.Lock()


def reused(kind: type[Block], size: int) -> Any:
    """Uninitialised memory of at least `size` bytes."""
    # Never waits: in a child of fork, the lock's holder may be gone.
    if size > _MOST_KEPT or not _lock.acquire(blocking=False):
        return kind(size).memory
    try:
        alike = [
            block
            for block in _recent
            if type(block) is kind and size / kind.room <= block.size <= size * kind.room
        ]
        if free := next((block for block in alike if block.size >= size and block.is_free()), None):
            block, free.memory = copy(free), None
        else:
            block = kind(size)
        memory = block.memory
        if not alike:
            block.memory = None
        _recent.appendleft(block)
        _keep_at_most(_MOST_KEPT)
        return memory
    finally:
        _lock.release()


def _keep_at_most(room: int) -> None:
    for block in _recent:
        if block.memory is not None:
            room -= block.size
        if room < 0:
            block.memory = None


def forget() -> None:
    """Lets go of all that is kept."""
    with _lock:
        _recent.clear()
