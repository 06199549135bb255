"""Freeing working data now or later."""

import pytest

from graphviz_ext.model import tidy_up, tidying_last


def test_tidying_waits_for_the_end_of_the_block_even_if_that_fails():
    done = []
    with pytest.raises(KeyError), tidying_last():
        tidy_up(lambda: done.append("inside"))
        done.append("work")
        raise KeyError
    tidy_up(lambda: done.append("outside"))
    assert done == ["work", "inside", "outside"]
