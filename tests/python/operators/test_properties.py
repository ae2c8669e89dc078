"""Random operators, shapes, layouts and types against the reference."""

from hypothesis import given, settings
from hypothesis import strategies as st

from .cases import EIGHT_BIT_TYPES, FLOAT_TYPES, Problem
from .checks import Expected, stages
from .layouts import LAYOUTS, VIEWS
from .strategies import scenes
from .variants import FAMILIES, VARIANTS


@st.composite
def problems(draw):
    kind = draw(st.sampled_from(FAMILIES) | st.sampled_from(VARIANTS))
    dtype = draw(st.sampled_from(FLOAT_TYPES + EIGHT_BIT_TYPES * kind.has_8_bit))
    return Problem(kind, draw(scenes), dtype)


@settings(derandomize=True, deadline=None, database=None)
@given(problem=problems(), layout=st.sampled_from(LAYOUTS + VIEWS))
def test_any_call_agrees_with_the_reference(backend, problem, layout):
    expected = Expected(problem.call())
    for stage in stages(problem.variant, problem.dtype):
        expected.check(stage, backend, layout)
