import numpy as np
import pytest

from lowbit._quantizer.static import second_byte


@pytest.fixture
def one_byte(monkeypatch):
    """For tests of the other remedies, which a second byte would make needless."""
    monkeypatch.setattr(second_byte, "ENOUGH", np.inf)
