"""Boxes that come as a list with one item for each image."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ._arrays import Kind


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return not item or isinstance(item[0], list | tuple) or getattr(item[0], "ndim", 0) > 0
    return getattr(item, "ndim", 0) > 1 or getattr(item, "shape", None) == (0,)


def is_per_image(boxes: Sequence[Any]) -> bool:
    """Whether the list's items are tables of boxes, as opposed to rows."""
    if len(boxes) == 0 or not _is_table(boxes[0]):
        return False
    first = boxes[0]  # [K,5,1,1] as nested lists also has tables for items, but deeper ones
    return not (isinstance(first, list | tuple) and first and _is_table(first[0]))


def join(kind: Kind, like: Any, boxes: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """One array of all the boxes, and the extension's options that say whose they are.

    Nothing here waits for a GPU, unless the boxes have to be copied to it.
    """
    width = None
    for image, table in enumerate(boxes):
        if not _is_table(table) or getattr(table, "ndim", 2) > 2:
            raise ValueError(f"boxes[{image}] must be a table with a row for each box")
        if len(table) > 0 and hasattr(table[0], "__len__"):
            width = width or len(table[0])
            if len(table[0]) != width:
                raise ValueError(f"boxes[{image}] has {len(table[0])} columns, others {width}")
    counts = [len(table) for table in boxes]
    tables = [table for table, count in zip(boxes, counts, strict=True) if count] or [boxes[0]]
    options = {"_box_counts": counts}
    if len(boxes) > 1:
        options["batch_indices"] = kind.image_indices(counts, like)
    return tables[0] if len(tables) == 1 else kind.concatenate(tables, like), options


def split(rows: Any, counts: list[int]) -> list[Any]:
    """The inverse of join, for the boxes' gradient."""
    return [rows[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True)]
