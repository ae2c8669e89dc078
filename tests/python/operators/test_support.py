"""docs/support.md is current, and the library has no pairing that the table leaves out."""

import pytest

from . import support
from .backends import DEFAULT_ISA, Cpu
from .cases import Problem, Scene
from .variants import CONVENTIONS, VARIANTS, variant

MODES = ("avg", "max", "bilinear", "nearest")
TESTED = {(kind.operator, kind.mode, kind.convention) for kind in VARIANTS}


def test_the_page_is_current():
    assert support.PAGE.read_text(encoding="utf-8") == support.page(), support.__doc__


def is_accepted(operator, mode, convention):
    options = {"convention": convention}
    if mode != variant(operator).mode:
        options["method" if operator == "crop_and_resize" else "mode"] = mode
    if convention == "onnx" and "align" in operator and operator != "ps_roi_align":
        options["aligned"] = True
    call = Problem(variant(operator, **options), Scene("any", count=1, scale=1)).call()
    try:
        call.forward(Cpu(DEFAULT_ISA))
    except (TypeError, ValueError):
        return False
    return True


@pytest.mark.parametrize("operator", sorted({kind.operator for kind in VARIANTS}))
def test_every_other_pairing_is_refused(operator):
    pairings = {(operator, mode, convention) for mode in MODES for convention in CONVENTIONS}
    assert {pairing for pairing in pairings if is_accepted(*pairing)} == pairings & TESTED
