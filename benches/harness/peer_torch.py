"""Gradients in torch.compile, which takes only the kernels that have no long loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from . import models
from .timing import Contender, Forms, queued
from .workloads import SAMPLES, Array


def contender(kernel: Callable[[Any], Any], columns: Array, place: str) -> Contender:
    # Every kernel has the same outer function, which torch would compile only a few times.
    torch.compiler.reset()
    batched = torch.func.vmap(torch.func.grad_and_value(kernel), in_dims=1, out_dims=(1, 0))
    compiled, x = torch.compile(batched, dynamic=False), torch.tensor(columns, device=place)
    answer = torch.vstack(compiled(x)[::-1]).T.cpu().numpy()
    return Contender(queued(lambda: compiled(x), lambda _: torch.get_device_module(place).synchronize()), answer)


def gradients(name: str, columns: list[Array], device: str) -> Forms:
    place = {"cpu": "cpu", "gpu": "cuda"}[device]
    if not torch.get_device_module(place).is_available():
        return {}
    samples = torch.tensor(SAMPLES, device=place)
    kernels: dict[str, Callable[[Any], Any]] = {
        "reproject": lambda p: models.reproject(torch, p),
        "rosenbrock": models.rosenbrock_of_array,
        "cluster": models.cluster_of_array,
        "mixture": lambda p: -torch.log(models.density(torch, p, samples)).sum(),
    }
    return {"reverse": partial(contender, kernels[name], columns[0], place)} if name in kernels else {}
