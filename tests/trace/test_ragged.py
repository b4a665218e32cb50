import numpy as np
import pytest

from diffperf.trace.ragged import is_among, sorted_set


@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (5, 0), (300, 40)])
def test_sets_agree_with_numpy(sizes):
    random = np.random.default_rng(0)
    values, others = (random.integers(99, size=n, dtype="u8") << 57 for n in sizes)
    np.testing.assert_array_equal(sorted_set(values), np.unique(values))
    np.testing.assert_array_equal(is_among(values, others), np.isin(values, others))
