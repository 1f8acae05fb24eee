"""The model and the stores cannot import each other, so each decides where a series ends."""

import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from tw_model.loops import observed_lengths
from tw_storage.readers.raw_series import _observed_length


@settings(max_examples=50, deadline=None, derandomize=True)
@given(missing=arrays(bool, (4, 2, 9)))
def test_the_model_and_the_stores_agree_on_what_is_padding(missing):
    signal = np.where(missing, np.nan, 1.0)
    assert observed_lengths(signal).tolist() == _observed_length(signal).tolist()
