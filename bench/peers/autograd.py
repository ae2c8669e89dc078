"""Enters a PyTorch function, forward or backward."""

from collections.abc import Callable
from functools import partial

import torch

from bench.job import Entry
from bench.peers import Level


def enter(function: Callable[..., torch.Tensor], level: Level, *arguments: object) -> Entry:
    features = torch.from_numpy(level.features)
    forward = partial(function, features, torch.from_numpy(level.boxes), *arguments)
    if level.job.direction == "forward":
        return Entry(forward, lambda: forward().numpy())
    features.requires_grad_()
    grad = torch.from_numpy(level.grad)
    backward = partial(torch.autograd.grad, forward(), features, grad, retain_graph=True)
    return Entry(backward, lambda: backward()[0].numpy())
