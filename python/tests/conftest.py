from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def decays(random):
    """Times, and 40 noisy curves of `a * exp(-t / tau) + c`."""
    t = np.linspace(0, 5, 30)
    a, tau = random.uniform([5, 0.5], [10, 2], (40, 2)).T[..., None]
    return t, a * np.exp(-t / tau) + 1 + random.normal(0, 0.05, (40, 30))
