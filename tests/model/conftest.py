import numpy as np
import pytest

from benchmarks.generated import generate
from tw_model import ResNetTW


@pytest.fixture(scope="session")
def peaks():
    return generate("peaks", 96, "large", 0.02, 300, seed=0)


@pytest.fixture(scope="session")
def unseen_peaks():
    return generate("peaks", 96, "large", 0.02, 100, seed=1)


@pytest.fixture(scope="session")
def peak_model(peaks):
    return ResNetTW(steps=400).fit(peaks.series)


@pytest.fixture(scope="session")
def two_classes():
    """Two channels, of which the second is the first in other units."""
    shapes = ("peaks", "beat")
    first = np.concatenate([generate(s, 64, "mild", 0.05, 30, seed=2).series for s in shapes])
    return np.stack([first, 50 - 20 * first], 1).astype(float), np.repeat(shapes, 30)


@pytest.fixture(scope="session")
def labelled_model(two_classes):
    return ResNetTW(steps=100).fit(*two_classes)
