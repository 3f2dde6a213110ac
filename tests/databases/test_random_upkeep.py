"""Random transactions, DDL, partition work and restores, after which copies equal their source."""

import os
import random

import pytest
from following import Following
from servers import Mariadb, Mysql, Postgres

SEEDS = range(int(os.environ.get("SILT_TEST_SEEDS", "1")))
# A row's body is made from its b, so one from another moment shows.
BODY = "repeat(concat({}, '.'), 3000)"
SETUP = {
    Postgres: """CREATE TABLE t (id INT PRIMARY KEY, v INT, b INT, body TEXT)
        PARTITION BY RANGE (id);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (10)""",
    Mysql: """CREATE TABLE t (id INT PRIMARY KEY, v INT, b INT, body TEXT) PARTITION BY RANGE (id) (
        PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20),
        PARTITION p2 VALUES LESS THAN (30))""",
}
BOUNDS = "FOR VALUES FROM ({low}) TO ({low} + 10)"
ROW = "({key}, {n}, {n}, " + BODY.format("{n}") + ")"
WRITES = [
    f"INSERT INTO t (id, v, b, body) VALUES {ROW}",
    f"INSERT INTO t (id, v, b, body) VALUES {ROW}",
    "UPDATE t SET v = {n} WHERE id BETWEEN {key} AND {key} + 9",
    "UPDATE t SET b = {n}, body = " + BODY.format("{n}") + " WHERE id % 7 = {key} % 7",
    """UPDATE t SET id = {other}
    WHERE id = (SELECT * FROM (SELECT min(id) FROM t WHERE id >= {key}) m)""",
    "DELETE FROM t WHERE id % 13 = {key}",
]
UPKEEP = [
    "TRUNCATE t",
    "ALTER TABLE t ADD c{n} INT",
    "ALTER TABLE t ADD d INT DEFAULT {n}",
    "ALTER TABLE t DROP d",
    "ALTER TABLE t RENAME COLUMN d TO d{n}",
    "ALTER TABLE t DROP v, ADD v INT",
    "ALTER TABLE t RENAME COLUMN v TO w; UPDATE t SET w = {n}; ALTER TABLE t RENAME COLUMN w TO v",
]
OWN_UPKEEP = {
    Postgres: [
        f"CREATE TABLE p{{part}} PARTITION OF t {BOUNDS}",
        f"CREATE TABLE p{{part}} PARTITION OF t {BOUNDS}",
        f"""BEGIN; CREATE TABLE p{{part}} (LIKE t INCLUDING ALL);
        INSERT INTO p{{part}} (id, v, b, body) VALUES {ROW};
        ALTER TABLE t ATTACH PARTITION p{{part}} {BOUNDS}; COMMIT""",
        f"""ALTER TABLE t DETACH PARTITION p{{part}}; UPDATE p{{part}} SET v = {{n}};
        ALTER TABLE t ATTACH PARTITION p{{part}} {BOUNDS}""",
        "TRUNCATE p{part}",
        "DROP TABLE p{part}",
        "ALTER TABLE p{part} SET UNLOGGED; UPDATE t SET v = {n}; ALTER TABLE p{part} SET LOGGED",
        "ALTER TABLE t ALTER v TYPE INT USING v + 1",
        "ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE p{part} REPLICA IDENTITY FULL",
        "ALTER TABLE p{part} REPLICA IDENTITY DEFAULT",
        "VACUUM FULL t",
    ],
    Mysql: [
        "ALTER TABLE t TRUNCATE PARTITION p{part}",
        f"""CREATE TABLE x{{n}} LIKE t; ALTER TABLE x{{n}} REMOVE PARTITIONING;
        INSERT INTO x{{n}} (id, v, b, body) VALUES {ROW};
        ALTER TABLE t EXCHANGE PARTITION p{{part}} WITH TABLE x{{n}}""",
        """CREATE TABLE x{n} LIKE t; INSERT INTO x{n} SELECT * FROM t WHERE id % 5 > 0;
        RENAME TABLE t TO old{n}, x{n} TO t""",
        "SET binlog_row_image = MINIMAL; UPDATE t SET v = {n}",
        "SET binlog_format = STATEMENT; DELETE FROM t WHERE id % 5 = 0",
        "ALTER TABLE t DROP PRIMARY KEY, ADD UNIQUE (id)",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "OPTIMIZE TABLE t",
    ],
}
SETUP[Mariadb] = SETUP[Mysql]
OWN_UPKEEP[Mariadb] = [
    *OWN_UPKEEP[Mysql],
    "ALTER TABLE t ADD f{n} INT FIRST",
    "ALTER IGNORE TABLE t ADD UNIQUE (v, id)",
    "ALTER ONLINE TABLE t MODIFY b INT AFTER body",
    "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
]


def draw(rng, statements, n):
    key = rng.randrange(30)
    place = {"part": key // 10, "low": key // 10 * 10, "other": rng.randrange(30)}
    return rng.choice(statements).format(key=key, n=n, **place)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("product", [Postgres, Mysql, Mariadb])
@pytest.mark.slow
def test_copies_equal_the_source(project, product, seed):
    rng = random.Random(seed)
    with product() as server:
        database = server.new_database()
        following = Following(project, database, SETUP[product])
        restore, said = None, ""
        backup_at, restore_at = sorted(rng.sample(range(100), 2))
        for n in range(100):
            if n == backup_at:
                restore = server.back_up()
            if n == restore_at:
                restore()
            if rng.random() < 0.2:
                step = draw(rng, UPKEEP + OWN_UPKEEP[product], n)
            else:
                writes = [draw(rng, WRITES, n) for _ in range(rng.randint(1, 3))]
                step = ";".join(["BEGIN", *writes, "COMMIT"])
            # Many cannot be done as the table stands.
            print(n, database.attempt(step).returncode, step)
            if rng.random() < 0.15 or n == 99:
                print(last := following.run(columns="id, v, b, left(body, 4), length(body)"))
                said += last
        assert "a comparison" in said
        wrong = f"SELECT id, b FROM m.history WHERE body IS DISTINCT FROM {BODY.format('b')}"
        assert project.rows(wrong) == []
