"""VACUUM writes Iceberg metadata without a commit, so no later run need notice if it is killed."""

import itertools
import json

import pytest
from harness import Project

from .bucket import FaultyBucket
from .iceberg import hinted
from .trial import VACUUM


@pytest.mark.slow
def test_the_hint_leads_to_whole_snapshots_until_the_next_vacuum_moves_it(tmp_path, minio):
    vacuum = ["sql", VACUUM.format("m")]
    lags = 0
    for write in itertools.count(0, 3):
        project = Project(tmp_path / str(write))
        bucket = FaultyBucket(minio, project, None)
        project.write("silt.yaml", f"warehouse: {bucket.warehouse}\niceberg: true\n")
        project.write("models/m.sql", "MODEL (name m, kind SEED (path 'm.csv'));")
        for value in (1, 2):
            project.write("m.csv", f"id\n{value}\n")
            project.silt("run")
        if bucket.start(vacuum, "crash", write).finish()[0] == 0:
            break
        project.silt("run")

        path = f"m/metadata/v{hinted(bucket, 'm')}.metadata.json"
        table = f"iceberg.`{bucket.warehouse}/{path}`"
        assert project.rows(f"FROM {table}") == [["2"]]
        for snapshot in json.loads(bucket.read(path))["snapshots"]:
            value = int(snapshot["summary"]["silt.delta-version"]) + 1
            rows = project.rows(f"FROM {table} VERSION AS OF {snapshot['snapshot-id']}")
            assert rows == [[str(value)]]
        lags += hinted(bucket, "m") < len(bucket.find(r"m/metadata/v\d+\.metadata\.json"))

        project.silt(*vacuum)
        assert hinted(bucket, "m") == len(bucket.find(r"m/metadata/v\d+\.metadata\.json"))
    assert lags > 0
