"""Whole detectors after enable(), in one process and in several."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import roikit.torch as rt

from .examples import EXAMPLES, roikit_calls

pytest.importorskip("torchvision")

from .detectors import KINDS, batch, detector, loss, train


@pytest.mark.parametrize("kind", KINDS)
def test_detections_are_stocks(kind):
    model, (images, _) = detector(kind).eval(), batch()
    with torch.inference_mode():
        stock = model(images)
        rt.enable()
        with roikit_calls() as names:
            ours = model(images)
    assert names == ["multiscale_roi_align"] * (1 if kind == "FasterRCNN" else 2)
    assert all(len(found["boxes"]) for found in stock)
    assert_close(ours, stock, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_stocks(kind):
    model, data = detector(kind), batch()

    def gradients():
        torch.manual_seed(1)
        return torch.autograd.grad(loss(model, *data), list(model.parameters()))

    stock = gradients()
    rt.enable()
    with roikit_calls() as names:
        assert_close(gradients(), stock, rtol=1e-4, atol=1e-5)
    assert "multiscale_roi_align_backward" in names


def test_a_detector_takes_our_pooler():
    images, _ = batch()
    pooler = rt.MultiScaleRoIAlign(["0", "1", "2", "3"], 7, 2)
    ours = detector("FasterRCNN", box_roi_pool=pooler).eval()(images)
    assert_close(ours, detector("FasterRCNN").eval()(images), rtol=1e-4, atol=1e-4)


def test_two_seeded_training_runs_give_identical_weights():
    rt.enable()
    first, second = (train(detector("MaskRCNN"), steps=3) for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.equal(first, train(detector("MaskRCNN"), steps=0))


def test_distributed_training():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run = subprocess.run(
        [*launcher, *loopback, Path(__file__).with_name("train_distributed.py")],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("trained in step") == 2


def test_data_loader_workers_after_the_parent_has_used_its_threads():
    boxes = EXAMPLES["align"].inputs()[0].repeat(200, 1)
    maps = torch.randn(4, 2, 64, 40, 40)

    def pool(level):
        return rt.roi_align(level, boxes, 7)

    expected = [pool(level) for level in maps]
    loader = torch.utils.data.DataLoader(
        maps, None, num_workers=2, collate_fn=pool, multiprocessing_context="fork", timeout=60
    )
    assert_close(list(loader), expected, rtol=0, atol=0)
