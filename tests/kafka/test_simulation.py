import pytest
from simulation.server_fixture import FollowedTopic
from simulation.trial import Trial

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.mark.parametrize("seed", range(6))
def test_a_pipeline_from_a_topic_survives_its_faults(tmp_path, broker, seed):
    Trial(tmp_path, seed, {"kafka": broker}).live()


def test_stored_offsets_are_continued_from(tmp_path, broker):
    FollowedTopic(broker).check(tmp_path)
