"""Reuses the memory of large results on the CPU, once PyTorch's caller has let go of them.

PyTorch has no cache there, and the system takes longer to clear new pages than a call takes to fill
them. Only sizes that recur are kept, so a lone call holds on to nothing.
"""

import sys
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch

_MOST_KEPT = 256 << 20

new_storage: Any = torch.UntypedStorage


@dataclass
class _Result:
    size: int
    address: int
    storage: Any  # None if it is not kept

    def is_free(self) -> bool:
        """Whether no tensor or variable holds the storage, and it is still as it was made."""
        return (
            self.storage is not None
            and torch._C._storage_Use_Count(self.storage._cdata) == 1
            and sys.getrefcount(self.storage) == 2  # the field and the argument
            and self.storage.resizable()
            and not self.storage.is_shared()
            and (self.storage.data_ptr(), self.storage.nbytes()) == (self.address, self.size)
        )


_recent: deque[_Result] = deque(maxlen=8)  # the newest first
_lock = threading.Lock()


def reused_storage(size: int) -> Any:
    # Never waits: in a child of fork, the lock's holder may be gone.
    if size > _MOST_KEPT or not _lock.acquire(blocking=False):
        return new_storage(size, device="cpu")
    try:
        alike = [result for result in _recent if result.size == size]
        if free := next(filter(_Result.is_free, alike), None):
            storage, free.storage = free.storage, None
        else:
            storage = new_storage(size, device="cpu")
        _recent.appendleft(_Result(size, storage.data_ptr(), storage if alike else None))
        _keep_at_most(_MOST_KEPT)
        return storage
    finally:
        _lock.release()


def _keep_at_most(room: int) -> None:
    for result in _recent:
        if result.storage is not None:
            room -= result.size
        if room < 0:
            result.storage = None


def forget() -> None:
    """Lets go of all that is kept."""
    with _lock:
        _recent.clear()
