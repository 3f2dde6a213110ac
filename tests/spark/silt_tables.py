"""A table written by silt for each row of the reader matrix in docs/compatibility.md."""

from dataclasses import dataclass

from spark import values

NUMBERS = "SELECT range::INT AS id, 'n' || range AS note FROM range(10)"
CHANGE_COLUMNS = "id, note, _change_type, _commit_version"


def create(query=NUMBERS, partitioned_by=None, **properties):
    clauses = f"PARTITIONED BY ({partitioned_by})" if partitioned_by else ""
    if properties:
        pairs = ", ".join(f"'delta.{name}' = '{value}'" for name, value in properties.items())
        clauses += f" TBLPROPERTIES ({pairs})"
    return f"CREATE TABLE t {clauses} AS {query};"


@dataclass
class Table:
    statements: str
    expected: str  # A query that gives its rows.
    action: str = ""  # Text in its log, which shows that the feature really is in use.
    from_checkpoint: bool = False

    def write(self, project):
        project.silt("sql", self.statements)
        path = project.table_path("t")
        log = path / "_delta_log"
        assert any(self.action in file.read_text() for file in log.glob("*.json"))
        if self.from_checkpoint:
            remove_commits_before_checkpoint(log)
        return path


class ModelTable(Table):
    def write(self, project):
        project.write(
            "models/t.sql",
            """MODEL (name t, source STREAM (table events),
                   kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
               SELECT id, note FROM @source""",
        )
        project.silt("sql", f"CREATE TABLE events AS {NUMBERS}")
        project.silt("run")
        project.silt("sql", self.statements)
        project.silt("run")
        return project.table_path("t")


def remove_commits_before_checkpoint(log):
    newest = max(file.name[:20] for file in log.glob("*.checkpoint.*"))
    for file in log.glob("0*"):
        if file.name[:20] < newest:
            file.unlink()


def stored(query, partitioned_by=None):
    return Table(create(query, partitioned_by), query)


EDITS = """
    DELETE FROM t WHERE id = 1;
    UPDATE t SET note = 'changed' WHERE id = 2;
    MERGE INTO t USING (VALUES (3, 'merged'), (4, 'gone'), (10, 'new')) AS s(id, note)
        ON t.id = s.id
        WHEN MATCHED AND s.note = 'gone' THEN DELETE
        WHEN MATCHED THEN UPDATE SET *
        WHEN NOT MATCHED THEN INSERT *;
    INSERT INTO t VALUES (11, 'last');"""
EDITED = f"""{NUMBERS} WHERE id NOT BETWEEN 1 AND 4
    UNION ALL VALUES (2, 'changed'), (3, 'merged'), (10, 'new'), (11, 'last')"""
EDITS_AS_CHANGES = f"""
    SELECT *, 'insert' AS _change_type, 0 AS _commit_version FROM ({NUMBERS})
    UNION ALL VALUES (1, 'n1', 'delete', 1),
        (2, 'n2', 'update_preimage', 2), (2, 'changed', 'update_postimage', 2),
        (3, 'n3', 'update_preimage', 3), (3, 'merged', 'update_postimage', 3),
        (4, 'n4', 'delete', 3), (10, 'new', 'insert', 3), (11, 'last', 'insert', 4)"""
VECTOR = '"deletionVector":{'


def edited(action="", **properties):
    return Table(create(**properties) + EDITS, EDITED, action, "checkpointInterval" in properties)


def renamed(mode):
    return Table(
        create(
            "SELECT 1 AS id, 'a' AS part, {x: 1} AS inside, 'old' AS dropped",
            "part",
            **{"columnMapping.mode": mode},
        )
        + """ALTER TABLE t RENAME COLUMN id TO "the id";
             ALTER TABLE t RENAME COLUMN part TO region;
             ALTER TABLE t RENAME COLUMN inside.x TO y;
             ALTER TABLE t DROP COLUMN dropped;
             ALTER TABLE t ADD COLUMN dropped STRING;
             INSERT INTO t VALUES (2, 'b', {y: 2}, 'new')""",
        """FROM (VALUES (1, 'a', {y: 1}, NULL), (2, 'b', {y: 2}, 'new'))
           AS v("the id", region, inside, dropped)""",
        "physicalName",
    )


TABLES = {
    "Primitive types": stored(values.PRIMITIVES),
    "Nested types": stored(values.NESTED),
    "Timestamps without a zone": stored("SELECT TIMESTAMP '2024-03-10 02:30:00.000001' AS seen"),
    "Partitions by text with special characters": stored(values.ODD_TEXTS, "part"),
    "Partitions by other types": stored(
        values.TYPED_PARTITIONS, "flag, big, ratio, price, born, seen"
    ),
    "Updates, deletes and merges by rewriting": edited(),
    "Checkpoint, earlier commits removed": edited(checkpointInterval=3),
    "Checkpoint with statistics as a struct": edited(
        checkpointInterval=3,
        **{"checkpoint.writeStatsAsStruct": "true", "checkpoint.writeStatsAsJson": "false"},
    ),
    "V2 checkpoint policy": edited("v2Checkpoint", checkpointInterval=3, checkpointPolicy="v2"),
    "Deletion vectors": edited(VECTOR, enableDeletionVectors="true"),
    "Deletion vectors in a checkpoint": edited(
        VECTOR, enableDeletionVectors="true", checkpointInterval=3
    ),
    "Names with spaces and commas": stored("""SELECT 1 AS "a b", {'c,(d)': 2} AS "e=f" """),
    "Column mapping by name": renamed("name"),
    "Column mapping by id": renamed("id"),
    "Type widening": Table(
        create("SELECT 1 AS n, 0.5::FLOAT AS f, 1.5 AS d", enableTypeWidening="true")
        + """ALTER TABLE t ALTER COLUMN n TYPE BIGINT;
             ALTER TABLE t ALTER COLUMN f TYPE DOUBLE;
             ALTER TABLE t ALTER COLUMN d TYPE DECIMAL(20, 3);
             INSERT INTO t VALUES (5000000000, 0.1, 12345678901234567.891)""",
        "FROM (VALUES (1, 0.5::DOUBLE, 1.5), (5000000000, 0.1, 12345678901234567.891)) v(n, f, d)",
        "delta.typeChanges",
    ),
    "In-commit timestamps": edited('"inCommitTimestamp":', enableInCommitTimestamps="true"),
    "Constraints, generated columns and defaults": Table(
        """CREATE TABLE t (id INT NOT NULL, note STRING DEFAULT 'none',
               twice INT GENERATED ALWAYS AS (id * 2), CONSTRAINT positive CHECK (id > 0));
           INSERT INTO t (id) VALUES (1)""",
        "SELECT 1 AS id, 'none' AS note, 2 AS twice",
    ),
    "After OPTIMIZE, RESTORE and VACUUM": Table(
        create()
        + EDITS
        + """OPTIMIZE t ZORDER BY (id);
             DELETE FROM t WHERE id > 5;
             RESTORE t TO VERSION AS OF 5;
             SET spark.databricks.delta.retentionDurationCheck.enabled = false;
             VACUUM t RETAIN 0 HOURS""",
        EDITED,
        '"OPTIMIZE"',
    ),
    "After DROP FEATURE deletionVectors": Table(
        create(enableDeletionVectors="true") + EDITS + "ALTER TABLE t DROP FEATURE deletionVectors",
        EDITED,
        '"checkpointProtection"',
    ),
    "A keyed model's table, by default": ModelTable(
        "INSERT INTO events VALUES (2, 'changed'), (10, 'new')",
        f"{NUMBERS} WHERE id <> 2 UNION ALL VALUES (2, 'changed'), (10, 'new')",
    ),
}

FEEDS = {
    "Change feed": Table(create(enableChangeDataFeed="true") + EDITS, EDITS_AS_CHANGES),
    "Change feed with deletion vectors": Table(
        create(enableChangeDataFeed="true", enableDeletionVectors="true") + EDITS,
        EDITS_AS_CHANGES,
        VECTOR,
    ),
}


def awkward_bounds(**properties):
    """The rows of values.AWKWARD_BOUNDS, in four files."""
    rows = f"FROM ({values.AWKWARD_BOUNDS}) WHERE grp ="
    inserts = "".join(f"INSERT INTO t {rows} {group};" for group in (2, 3, 4))
    return Table(
        create(f"{rows} 1", **properties) + inserts,
        values.AWKWARD_BOUNDS,
        "maxValues",
        "checkpointInterval" in properties,
    )


# One file of several row groups. Its vector has sparse, dense and contiguous stretches.
LARGE_DELETE = "id % 1000 = 7 OR (id < 65536 AND id % 3 = 0) OR id BETWEEN 120000 AND 140000"
LARGE_VECTOR = Table(
    create("SELECT range AS id FROM range(300000)", enableDeletionVectors="true")
    + f"DELETE FROM t WHERE {LARGE_DELETE}",
    f"FROM range(300000) AS v(id) WHERE NOT ({LARGE_DELETE})",
    VECTOR,
)
# Readers answer these by short cuts, from statistics or by skipping row groups.
LARGE_VECTOR_QUERIES = [
    "SELECT count(*) AS n FROM {}",
    "SELECT min(id) AS n FROM {}",
    "SELECT CAST(sum(id) AS BIGINT) AS n FROM {}",
    "SELECT id FROM {} WHERE id BETWEEN 250000 AND 250010",
]
