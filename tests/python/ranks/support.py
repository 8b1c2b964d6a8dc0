"""What the checks share. Importing pytest would double the time that a rank takes to start."""

import contextlib
import re

import numpy as np


@contextlib.contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error), re.DOTALL), str(error)
    else:
        raise AssertionError(f"no {kind.__name__} that matches {pattern}")


def same(tensor, expected):
    np.testing.assert_array_equal(np.array(tensor.tolist()).reshape(tensor.shape), expected)
    assert tuple(tensor.shape) == np.shape(expected)


def close(tensor, expected, tolerance=1e-11):
    np.testing.assert_allclose(tensor.tolist(), expected.tolist(), tolerance, tolerance)
