"""Random pipelines end up right whatever the disk does, and a wrong one is noticed."""

import itertools
import json
from functools import partial

import pytest

from .branch_trial import BranchTrial
from .bucket import FaultyBucket
from .disk import Disk
from .trial import Trial, Wrong

SLOW = pytest.mark.slow


def seeds(quick, in_all):
    return [*range(quick), *(pytest.param(n, marks=SLOW) for n in range(quick, in_all))]


# In seeds 2628 and 4869, an ordinary run overtakes a rebuild that has lost its lock.
@pytest.mark.parametrize("seed", [*seeds(5, 20), 2628, 4869])
def test_a_pipeline_survives_its_faults(tmp_path, seed):
    Trial(tmp_path, seed).live()


@pytest.mark.parametrize("seed", seeds(1, 4))
@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_pipeline_from_a_server_survives_its_faults(request, tmp_path, kind, seed):
    Trial(tmp_path, seed, {kind: request.getfixturevalue(kind)}).live()


# In seed 78, an undoing's first commit could expire what its second needs. In seed 143, a run is
# killed as it renews a clone of a table that the warehouse has mixed.
@pytest.mark.parametrize("seed", [*seeds(1, 5), *(pytest.param(n, marks=SLOW) for n in (78, 143))])
def test_a_promoted_branch_puts_a_pipeline_right(tmp_path, seed):
    BranchTrial(tmp_path, seed).live()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "seed"), [(Trial, 1), (Trial, 2), (BranchTrial, 3)])
def test_a_pipeline_in_a_bucket_survives_its_faults(tmp_path, minio, kind, seed):
    kind(tmp_path, seed, disk=partial(FaultyBucket, minio)).live()


@pytest.mark.slow
def test_the_power_may_fail_throughout_a_run(tmp_path):
    for write in itertools.count(0, 3):
        trial = Trial(tmp_path / str(write), seed=0, iceberg="false")
        trial.pass_day()
        trial.suffer(["run"], "none", 0)
        trial.pass_day()
        if not trial.suffer(["run"], "power", write):
            break
        trial.recover()
    assert write > 20


class CommitsBeforeItSyncs(Disk):
    """As if silt synced its data files only as the run ends, after the commits that name them."""

    def calls(self):
        calls = super().calls()
        return [call for call in calls if call[0] != "sync" or call[2].suffix != ".parquet"]


class CommitsRowsBeforeProgress(Disk):
    """As if a model's progress came in a second commit, and the power failed before it."""

    def cut_power(self, chance):
        written = [path for what, _, path in self.calls() if what == "name" and path.exists()]
        commits = [path for path in written if path.match("m?/_delta_log/*0?.json")]
        for path in commits[-1:]:
            lines = path.read_text().splitlines(keepends=True)
            path.write_text("".join(line for line in lines if "txn" not in json.loads(line)))
        super().cut_power(chance)


@pytest.mark.slow
@pytest.mark.parametrize("disk", [CommitsBeforeItSyncs, CommitsRowsBeforeProgress])
def test_a_wrong_order_of_writes_is_noticed(tmp_path, disk):
    with pytest.raises(Wrong):
        for seed in range(300):
            trial = Trial(tmp_path / str(seed), seed, disk=disk)
            trial.pass_day()
            trial.suffer(["run"], "none", 0)
            trial.pass_day()
            trial.suffer(["run"], "power", trial.random_write(1))
            trial.recover()
