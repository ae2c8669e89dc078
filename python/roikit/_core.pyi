"""The C extension. It checks every argument, so they are typed loosely here."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._arrays import Kind

MAX_LEVELS: int
MAX_OUTPUT_SIZE: int
MAX_SAMPLING_RATIO: int

def operator(
    name: str,
    convention: str,
    mode: str,
    scale: object,
    /,
    sampling_ratio: object = None,
    aligned: bool | None = None,
    half_pixel: str = "after_scale",
    clockwise: bool = False,
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    fill: float = 0.0,
) -> bytes:
    """The opaque parameters of the public forward function called `name`."""

def forward(
    op: bytes,
    options: Mapping[str, object],
    kind: Kind,
    maps: object,
    boxes: object,
    output_size: object,
    return_indices: bool,
    /,
) -> Any:
    """Runs `op`, and returns the patches, or the patches and the indices.

    `options` is a dict of the public keywords. When `boxes` was joined from a list, `_box_counts`
    in it has each image's number of boxes.
    """

def backward(
    op: bytes,
    options: Mapping[str, object],
    kind: Kind,
    grad: object,
    boxes: object,
    shapes: object,
    maps: object,
    indices: object,
    wrt: str,
    /,
) -> Any:
    """The gradient of the maps (a list for a pyramid) or, with wrt="boxes", of the boxes."""

def compute(
    kind: Kind,
    call: tuple[object, ...],
    operands: Sequence[object],
    boxes: object,
    batch_indices: object,
    changes: Mapping[str, object] = ...,
    /,
) -> list[Any]:
    """Runs a Call of roikit.torch, whose module says what the operands and results are.

    `changes` is a dict of fields that take the place of the call's own.
    """

def route(operands: Sequence[object], boxes: object, batch_indices: object, /) -> int:
    """Which of the routes of roikit/torch/_routes.py a call on these takes."""

def describe(call: tuple[object, ...], /) -> dict[str, Any]:
    """Options that a convention gave a Call of RoIAlign or RoIPool, by their names in roikit.h."""

def version() -> str: ...
def get_num_threads() -> int: ...
def set_num_threads(n: int, /) -> None: ...
def isa() -> str | None: ...
def cap_isa(name: str | None, /) -> None:
    """Caps the instruction set as ROIKIT_ISA does; None lifts the cap."""

def device_names(backend: str, /) -> list[str] | None:
    """None if the back end is not built."""
