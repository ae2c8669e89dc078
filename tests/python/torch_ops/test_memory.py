"""Large results on the CPU reuse the memory of earlier ones, but only what nobody can see."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import roikit.torch as rt
from roikit import _memory

BOX = torch.tensor([[0.0, 0, 0, 1, 1]])


@pytest.fixture(autouse=True)
def _nothing_kept():
    _memory.forget()
    yield
    _memory.forget()


def filled(value, channels=16):
    """A result of 256 KB a channel."""
    return rt.roi_align(torch.full((1, channels, 2, 2), float(value)), BOX, 256)


def watch(tensor):
    return StorageWeakRef(tensor.untyped_storage())


def test_only_a_size_that_recurs_is_kept_and_only_for_a_while():
    first, second = watch(filled(1)), watch(filled(2))
    assert first.expired()
    with torch.inference_mode():
        assert watch(filled(3)) == second
    assert watch(filled(4)) == second
    for channels in range(17, 33):
        filled(0, channels)
    assert second.expired()


def test_no_more_than_the_limit_is_kept(monkeypatch):
    monkeypatch.setattr(_memory, "_MOST_KEPT", 10 << 20)
    watched = [watch(result) for result in [filled(1) for _ in range(5)]]
    assert [storage.expired() for storage in watched] == [True] * 3 + [False] * 2


HOLDERS = {
    "tensor": lambda result: result,
    "view": lambda result: result[0, 3],
    "array": lambda result: result.numpy(),
    "DLPack": torch.from_dlpack,
    "storage": lambda result: result.untyped_storage(),
    "lazy copy": lambda result: result._lazy_clone(),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_memory_that_is_held_is_left_alone(hold):
    filled(0)
    held = hold(filled(1))
    assert filled(2).allclose(torch.tensor(2.0))
    if isinstance(held, torch.UntypedStorage):
        held = torch.empty(0).set_(held)
    assert torch.as_tensor(held).allclose(torch.tensor(1.0))


CHANGES = {
    "shared": torch.Tensor.share_memory_,
    "exported": torch.Tensor.numpy,
    "grown": lambda result: result.resize_(2 * result.numel()),
    "emptied": lambda result: result.untyped_storage().resize_(0),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_result_is_like_any_new_tensor(change):
    filled(0)
    change(filled(1))
    result = filled(2)
    storage = result.untyped_storage()
    assert (storage.nbytes(), storage.resizable(), storage.is_shared()) == (4 << 20, True, False)
    assert result._base is None


def test_threads_get_memory_of_their_own():
    def is_intact(value):
        return filled(value).allclose(torch.tensor(float(value)))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_intact, range(40)))


def test_a_gradient_is_left_alone_while_held_and_then_reused():
    level = torch.ones(1, 16, 256, 256, requires_grad=True)

    def gradient(value):
        return torch.autograd.grad(value * rt.roi_align(level, BOX, 2).sum(), level)[0]

    gradient(0)
    held = gradient(1)[0, 3]
    address, other = held.untyped_storage().data_ptr(), gradient(2)
    assert other.data_ptr() != address
    assert held.sum().item() == pytest.approx(4)
    del held
    stand_in = torch.empty_like(level)  # would get the memory, had it been freed
    assert gradient(3).data_ptr() == address != stand_in.data_ptr()


def test_autograd_can_add_to_a_gradient_in_place():
    level = torch.ones(1, 16, 256, 256, requires_grad=True)
    for _ in range(3):
        (grad,) = torch.autograd.grad(rt.roi_align(level, BOX, 2).sum(), level)
        assert torch._C._storage_Use_Count(torch._C._storage_address(grad)) == 1
