"""The contestants on a CUDA card, each timed there with events and a cold cache."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
import torchvision

from bench.floor import traffic
from bench.job import Entry, Job
from bench.ours import Operands
from bench.timing import SelfTimed
from bench.workloads import Array

PEER_VERSION = torchvision.__version__.partition("+")[0]
FLUSHED_BYTES = 256 << 20
HEAD_START_CYCLES = 2_000_000  # lets Python queue the whole call before the card reaches it
TORCHVISION_KINDS = {"roi_align avg", "roi_pool max", "ps_roi_align avg", "ps_roi_pool avg"}


@cache
def _ballast() -> torch.Tensor:
    return torch.randn(FLUSHED_BYTES // 4, device="cuda")


def timed(call: Callable[[], object]) -> SelfTimed:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]

    def seconds() -> float:
        # Reading empties the cache without leaving writes for the next kernel to pay for.
        _ballast().sum()
        torch.cuda._sleep(HEAD_START_CYCLES)  # type: ignore[no-untyped-call]
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    return SelfTimed(seconds)


def send(array: Array) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).cuda().view(torch.bfloat16)
    return torch.from_numpy(array).cuda()


def fetch(tensor: torch.Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().numpy()


def floor(job: Job) -> SelfTimed:
    """A copy that moves as many bytes as the job reads and writes."""
    source = torch.randn(sum(traffic(job)) // 8 + 1, device="cuda")
    return timed(partial(torch.empty_like(source).copy_, source))


def ours(operands: Operands) -> Entry:
    """PyTorch's allocator, which costs no time on the card, gives the result and the workspace."""
    entry = operands.entry(allocate=True, send=send, fetch=fetch)
    assert callable(entry.run)
    return Entry(timed(entry.run), entry.result)


def peer(job: Job) -> Entry | None:
    """torchvision on NCHW, level by level. The split and the merge are not timed."""
    if job.kind not in TORCHVISION_KINDS or job.direction == "boxes":
        return None
    workload, is_forward = job.workload, job.direction == "forward"
    numbers = workload.levels(job.boxes)
    rows = {level: np.flatnonzero(numbers == level) for level in np.unique(numbers)}
    maps = {level: send(job.maps[level]).requires_grad_(not is_forward) for level in rows}
    function = getattr(torchvision.ops, job.operator)
    calls = [
        partial(
            function,
            maps[level],
            send(job.boxes[rows[level]]),
            workload.output,
            workload.scales[level],
            *job.arguments[1:],
        )
        for level in rows
    ]

    def forward() -> list[torch.Tensor]:
        return [call() for call in calls]

    if is_forward:
        return Entry(timed(forward), None)
    grads = [send(job.grad[some]) for some in rows.values()]
    inputs = list(maps.values())
    backward = partial(torch.autograd.grad, forward(), inputs, grads, retain_graph=True)
    return Entry(timed(backward), None)
