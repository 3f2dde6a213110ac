"""The remedies of docs/runbook.md, on a table with a model upstream and one downstream."""

import shutil

import pytest

SILVER = """
MODEL (name silver, source STREAM (table bronze), kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
SELECT id, id * {} AS amount FROM @source;
"""


def land(project, number):
    project.write(f"landing/{number}.csv", f"id\n{number}\n")
    project.silt("run")


def total(project):
    return int(project.rows("FROM gold")[0][0])


@pytest.fixture
def shop(project):
    """Silver has the amounts 10 and 20 at version 1."""
    project.mirror("bronze", "FILES (path 'landing')", "APPEND")
    project.write("models/silver.sql", SILVER.format(10))
    view = "MODEL (name gold, kind MATERIALIZED_VIEW); SELECT sum(amount) AS total FROM silver"
    project.write("models/gold.sql", view)
    land(project, 1)
    land(project, 2)
    return project


def test_a_rewind_redoes_what_a_wrong_query_wrote(shop):
    shop.write("models/silver.sql", SILVER.format(1000))
    land(shop, 3)
    assert total(shop) == 3030
    shop.write("models/silver.sql", SILVER.format(10))
    shop.silt("rewind", "silver", "--to-version", 1)
    shop.silt("run", "silver+")
    assert total(shop) == 60


def test_a_rewind_undoes_a_wrong_statement_and_keeps_later_input(shop):
    shop.silt("sql", "DELETE FROM silver WHERE id = 1")
    land(shop, 3)
    assert total(shop) == 50
    shop.silt("rewind", "silver", "--to-version", 1)
    shop.silt("run")
    assert total(shop) == 60


def test_a_restore_keeps_a_bad_batch_out(shop):
    land(shop, 999)
    shop.silt("sql", "RESTORE silver TO VERSION AS OF 1")
    land(shop, 3)
    assert total(shop) == 60


@pytest.mark.parametrize("later", [[], [5], [5, 6, 7]])
def test_a_table_goes_on_from_its_backup(shop, later):
    table, backup = shop.table_path("silver"), shop.folder / "backup"
    shutil.copytree(table, backup)
    land(shop, 3)
    land(shop, 4)
    shutil.rmtree(table)
    shutil.copytree(backup, table)
    # However far the table has come, its dependant must not take new versions for those it saw.
    for number in later:
        shop.write(f"landing/{number}.csv", f"id\n{number}\n")
        shop.silt("run", "+silver")
    shop.silt("run")
    assert total(shop) == 100 + 10 * sum(later)


def test_a_reader_that_is_ahead_of_the_backup_stops(shop):
    table, backup = shop.table_path("bronze"), shop.folder / "backup"
    shutil.copytree(table, backup)
    land(shop, 3)
    shutil.rmtree(table)
    shutil.copytree(backup, table)
    shop.write("landing/4.csv", "id\n4\n")
    assert "from a backup" in shop.silt("run", code=1).stderr
    shop.silt("run", "silver+", "--full-refresh")
    assert total(shop) == 100


def test_a_lost_table_is_rebuilt(shop):
    shutil.rmtree(shop.table_path("silver"))
    shop.silt("run", "silver+", "--full-refresh")
    land(shop, 3)
    assert total(shop) == 60
