"""A view that is refreshed from random changes equals its query."""

import pytest

from .trial import Trial


# The last seed has a query that loses rows to an unfilled Bloom filter in most runs.
@pytest.mark.parametrize("seed", [*range(2), 100084])
def test_views_equal_their_queries(tmp_path, seed):
    if failures := Trial(tmp_path, seed).run():
        again = f"To repeat: ./dev exec python -m tests.views --seed {seed} --keep FOLDER"
        pytest.fail("\n\n".join([*failures, again]), pytrace=False)
