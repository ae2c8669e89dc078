"""torchvision before and after enable(), and roikit.torch, with allocation and autograd."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torchvision

import roikit.torch
from bench.growth import peak_bytes
from bench.table import Ratio, Table, cpu_name
from bench.timing import Options, SelfTimed, UnavailableError, WrongResultError, alternate
from bench.workloads import WORKLOADS, Workload, normal
from roikit import _memory

STOCK, ENABLED, OURS = "torchvision", "enable()", "roikit.torch"
DETERMINISTIC = "enable(), deterministic"
Run = Callable[[], Any]


def switch(column: str) -> None:
    (roikit.torch.disable if column == STOCK else roikit.torch.enable)()
    if torch.are_deterministic_algorithms_enabled() != (column == DETERMINISTIC):
        torch.use_deterministic_algorithms(column == DETERMINISTIC)


@contextmanager
def session(device: str, options: Options) -> Iterator[str]:
    """Gives the machine's description, and leaves PyTorch as it was."""
    if device == "cuda" and not torch.cuda.is_available():
        raise UnavailableError("PyTorch has no CUDA device")
    threads = torch.get_num_threads()
    torch.set_num_threads(options.threads)
    machine = torch.cuda.get_device_name() if device == "cuda" else cpu_name(options.threads)
    versions = [module.__version__.partition("+")[0] for module in (torch, torchvision)]
    try:
        yield "{}, PyTorch {}, torchvision {}".format(machine, *versions)
    finally:
        switch(STOCK)
        torch.set_num_threads(threads)


def race(
    runs: dict[str, Run], device: str, turns: int, repeats: int = 1, *, warm: bool = True
) -> dict[str, float]:
    """Wall time from an idle device to an idle device.

    With `warm`, a turn starts with an untimed call. A virtual machine takes back memory that has
    been free for a second or two, which would slow whoever follows the slowest contestant.
    """
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    previous = None

    def timed(column: str) -> float:
        nonlocal previous
        switch(column)
        run = runs[column]
        if warm and column != previous:
            run()
        previous = column
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        wait()
        return (time.perf_counter() - start) / repeats

    return alternate({column: SelfTimed(partial(timed, column)) for column in runs}, turns)


def check(row: str, runs: dict[str, Run], tolerance: float = 1e-4) -> None:
    """Each run gives a list of tensors, which must be stock's."""
    switch(STOCK)
    expected = runs[STOCK]()
    for column in [column for column in runs if column != STOCK]:
        switch(column)
        for ours, stock in zip(runs[column](), expected, strict=True):
            if not (ours - stock).abs().max() <= tolerance * max(1, stock.abs().max()):
                raise WrongResultError(f"{row}: {column} differs from {STOCK}")


def peak_memory(column: str, run: Run, device: str) -> float:
    switch(column)
    if device == "cpu":
        _memory.forget()  # or the result could reuse memory unseen
        return peak_bytes(run)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return torch.cuda.max_memory_allocated() - before


def pooler_runs(workload: Workload, form: Any, device: str, seed: int) -> dict[str, Run]:
    train = "train" in workload.name
    maps = [torch.from_numpy(level).to(device, memory_format=form) for level in workload.maps(seed)]
    levels = {str(number): level.requires_grad_(train) for number, level in enumerate(maps)}
    rows = torch.from_numpy(workload.boxes(seed)[:, 1:].copy()).to(device)
    boxes = list(rows.split(workload.boxes_per_image))
    grad = torch.from_numpy(normal(workload.output_shape, seed)).to(device)

    def run_with(library: Any, grad: torch.Tensor) -> Run:
        pooler = library.MultiScaleRoIAlign(list(levels), workload.output, workload.sampling_ratio)

        def run() -> list[torch.Tensor]:
            patches = pooler(levels, boxes, [workload.image] * workload.batch)
            return [patches.detach(), *(torch.autograd.grad(patches, maps, grad) if train else ())]

        return run

    stock = run_with(torchvision.ops, grad)
    # The next layer hands back a gradient in the memory format that it was given.
    ours = run_with(roikit.torch, grad.contiguous(memory_format=form))
    return {STOCK: stock, ENABLED: stock, DETERMINISTIC: stock, OURS: ours}


def poolers(device: str, machine: str, options: Options) -> Iterator[Table]:
    title = "MultiScaleRoIAlign; the fpn-train rows are forward plus backward"
    ratios = [Ratio(f"{STOCK} / {column}", [STOCK], column) for column in (ENABLED, OURS)]
    target = f"The target is {30 if device == 'cpu' else 5}x for enable() on fpn-train."
    times = Table(f"pytorch-{device}-pooler", title, machine, ratios, notes=[target])
    times.summarised = False
    ratios = [Ratio(f"{STOCK} / {ENABLED}", [STOCK], ENABLED, least=1)]
    title = "Peak memory that those calls add"
    memory = Table(f"pytorch-{device}-memory", title, machine, ratios, "MB")
    names = ["fpn-box", "fpn-mask", "fpn-train", *["fpn-train-16"] * (device == "cuda")]
    cases = {name: (name, torch.contiguous_format) for name in names}
    cases["fpn-train, channels-last"] = ("fpn-train", torch.channels_last)
    for row in filter(options.wants, cases):
        name, form = cases[row]
        runs = pooler_runs(WORKLOADS[name], form, device, options.seed)
        check(row, runs)
        times.rows[row] = race(runs, device, options.turns)
        memory.rows[row] = {column: peak_memory(column, runs[column], device) for column in runs}
    yield times
    yield memory


def tiny_calls(device: str, machine: str, options: Options) -> Table:
    title = "A call with one box on a 1x4x8x8 map"
    note = f"The target is at most 3 µs more than {STOCK}."
    table = Table(f"pytorch-{device}-tiny", title, machine, unit="µs", notes=[note])
    boxes = torch.tensor([[0.0, 1, 1, 5, 5]], device=device)

    def run_with(library: Any, row: str) -> Run:
        function = getattr(library, row.partition(",")[0])
        level = torch.arange(256.0, device=device).view(1, 4, 8, 8).requires_grad_("," in row)
        return lambda: [function(level, boxes, 2)]

    names = ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"]
    rows = [name + state for name in names for state in ("", ", recording gradients")]
    for row in filter(options.wants, rows):
        stock = run_with(torchvision.ops, row)
        runs = {STOCK: stock, ENABLED: stock, OURS: run_with(roikit.torch, row)}
        check(row, runs)
        table.rows[row] = race(runs, device, options.turns, repeats=200)
    return table


def mask_r_cnn(device: str, machine: str, options: Options) -> Table:
    batch = 2 if device == "cuda" else 1
    title = f"Mask R-CNN, ResNet-50 FPN, on 800x1216 images; training has {batch} a step"
    ratios = [Ratio(f"{STOCK} / {ENABLED}", [STOCK], ENABLED)]
    note = "Random weights; 1000 proposals and 100 detections an image, 512 boxes in training."
    table = Table(f"pytorch-{device}-model", title, machine, ratios, notes=[note], summarised=False)
    torch.manual_seed(options.seed)
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, box_score_thresh=0
    ).to(device)
    images = list(torch.rand(batch, 3, 800, 1216, device=device))
    objects = torch.from_numpy(WORKLOADS["fpn-mask"].boxes(options.seed)[:8, 1:].copy()).to(device)
    objects[:, 2:] += 1
    target = {
        "boxes": objects,
        "labels": torch.ones(8, dtype=torch.int64, device=device),
        "masks": torch.ones(8, 800, 1216, dtype=torch.uint8, device=device),
    }
    # Without statistics the activations explode, and nearly every proposal is dropped.
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1
    with torch.no_grad():
        model.backbone(torch.randn(1, 3, 256, 256, device=device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)  # every step does the same work

    @torch.inference_mode()
    def infer() -> list[torch.Tensor]:
        scores: torch.Tensor = model.eval()(images[:1])[0]["scores"]
        if len(scores) != 100:
            raise WrongResultError(f"Mask R-CNN found {len(scores)} objects, not 100")
        return [scores]

    def step() -> list[torch.Tensor]:
        torch.manual_seed(options.seed)
        model.train()
        for norm in norms:
            norm.eval()
        optimizer.zero_grad()
        losses = torch.stack(list(model(images, [target] * batch).values()))
        losses.sum().backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return [losses.detach()]

    for row, run in (("inference", infer), ("training step", step)):
        if options.wants(row):
            check(row, {STOCK: run, ENABLED: run}, tolerance=0.02)
            table.rows[row] = race({STOCK: run, ENABLED: run}, device, options.turns, warm=False)
    return table


def layers(options: Options, device: str = "cpu") -> Iterator[Table]:
    with session(device, options) as machine:
        yield from poolers(device, machine, options)
        yield tiny_calls(device, machine, options)


def model(options: Options, device: str = "cpu") -> Iterator[Table]:
    with session(device, options) as machine:
        yield mask_r_cnn(device, machine, options)


def on_cuda(options: Options) -> Iterator[Table]:
    yield from layers(options, "cuda")
    yield from model(options, "cuda")
