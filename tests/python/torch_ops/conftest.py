import pytest

torch = pytest.importorskip("torch")

import roikit.torch  # noqa: E402

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _seeded_and_stock():
    torch.manual_seed(0)
    yield
    roikit.torch.disable()
    torch.use_deterministic_algorithms(False)
