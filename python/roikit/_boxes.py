"""Boxes that come as a list with one item for each image."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ._arrays import LISTS, Kind


def _shape(item: Any) -> tuple[int, ...]:
    """An array's shape, or that of nested lists as far as their first items tell."""
    if isinstance(item, LISTS):
        return (len(item), *_shape(item[0])) if item else (0,)
    return tuple(getattr(item, "shape", ()))


def is_per_image(boxes: Sequence[Any]) -> bool:
    """Whether the list's items are tables of boxes, as opposed to rows."""
    first = _shape(boxes[0]) if boxes else ()
    return len(first) == 2 or first == (0,)


def join(
    kind: Kind, like: Any, boxes: Sequence[Any], indices: Any = None
) -> tuple[Any, Any, list[int]]:
    """One array of all the boxes, their image indices (None for one image), and each one's count.

    Nothing here waits for a GPU, unless the boxes have to be copied to it.
    """
    if indices is not None:
        raise ValueError("boxes is a list per image, so it takes no separate image indices")
    counts = []
    tables = []
    width = None
    for image, table in enumerate(boxes):
        shape = _shape(table)
        if len(shape) == 2:
            width = shape[1] if width is None else width
            if shape[1] != width:
                raise ValueError(f"boxes[{image}] has {shape[1]} columns, but others have {width}")
            tables.append(table)
        elif shape != (0,):
            raise ValueError(f"boxes[{image}] must have a row for each box, not shape {shape}")
        counts.append(shape[0])
    if len(boxes) > 1:
        indices = kind.image_indices(counts, like)
    if len(tables) > 1:
        return kind.concatenate(tables, like), indices, counts
    return tables[0] if tables else [], indices, counts


def split(rows: Any, counts: list[int]) -> list[Any]:
    """The inverse of join, for the boxes' gradient."""
    return [rows[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True)]
