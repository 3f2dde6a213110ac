"""A view that is refreshed from random changes equals its query."""

import pytest

from .trial import Trial


@pytest.mark.parametrize("seed", range(8))
def test_views_equal_their_queries(tmp_path, seed):
    if failures := Trial(tmp_path, seed).run():
        again = f"To repeat: ./dev exec python -m tests.views --seed {seed} --keep FOLDER"
        pytest.fail("\n\n".join([*failures, again]), pytrace=False)
