import pytest

from .backends import PRESENT

pytest.register_assert_rewrite(f"{__package__}.calls", f"{__package__}.checks")


# Last, so that a case meets all back ends in a row, while its reference is still cached.
@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", PRESENT, ids=str)
