"""The examples in the docstrings of internal modules run as shown."""

import doctest

import pytest

from landcover.core import grid
from landcover.segmentation import segmenter


@pytest.mark.parametrize("module", [grid, segmenter], ids=lambda module: module.__name__)
def test_the_examples_run_as_shown(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed
