"""Every pass of every case, on every back end, against the reference."""

from functools import lru_cache

import pytest

from . import backends
from .cases import CASES
from .checks import Expected, stages


@lru_cache(maxsize=1)
def expected(problem):
    return Expected(problem.call())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case, backend):
    for stage in stages(case.problem.variant, case.problem.dtype):
        expected(case.problem).check(stage, backend, case.layout)


@pytest.mark.parametrize("name", backends.WANTED)
def test_back_end_is_present(name):
    present = name in map(str, backends.PRESENT)
    if not present and not backends.SELECTED:
        pytest.skip(f"{name} is absent, so no case runs on it")
    assert present
