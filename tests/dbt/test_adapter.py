"""What the adapter does beyond dbt's suite."""

import json
from pathlib import Path

import pytest
import silt
from dbt.tests.util import run_dbt, write_file


def rows(project, sql):
    return [tuple(row) for row in project.run_sql(sql, "all")]


def version(project, table):
    return rows(project, f"SELECT max(version) FROM (DESCRIBE HISTORY {{schema}}.{table})")[0][0]


def strategies(*arguments):
    results = run_dbt(["run", *arguments])
    return {each.node.name: each.adapter_response.get("code") for each in results}


def add_models(**texts):
    for name, text in texts.items():
        write_file(text, "models", f"{name}.sql")


@pytest.fixture(scope="class")
def models():
    return {
        "sources.yml": "sources: [{name: raw, schema: '{{ target.schema }}', "
        "tables: [name: sales]}]"
    }


@pytest.fixture(scope="class")
def sales(project):
    project.run_sql(
        "CREATE TABLE {schema}.sales AS SELECT i AS id, i % 3 AS shop, 1 AS n FROM range(9) t(i)"
    )


SALES = "{{ source('raw', 'sales') }}"


class TestTablesAsMaterializedViews:
    @pytest.fixture(scope="class")
    def dbt_profile_target(self, dbt_profile_target):
        return {**dbt_profile_target, "table_as_materialized_view": True}

    def test_they_follow_changes_through_views_and_edits(self, project, sales):
        totals = "{{ config(materialized='table', refresh='incremental') }} "
        totals += "select shop, sum(n) as n from {{ ref('staged') }} group by shop"
        add_models(staged=f"select * from {SALES} where id > 0", totals=totals)
        expected = "SELECT shop, sum(n) FROM {schema}.staged GROUP BY shop ORDER BY shop"
        strategies()
        project.run_sql(
            "UPDATE {schema}.sales SET n = 5 WHERE id = 4; DELETE FROM {schema}.sales WHERE id = 3"
        )
        assert strategies()["totals"] == "incremental"
        assert rows(project, "FROM {schema}.totals ORDER BY shop") == [(0, 1), (1, 7), (2, 3)]

        before = version(project, "totals")
        strategies()
        assert version(project, "totals") == before

        add_models(staged=f"select * from {SALES} where id > 4")
        strategies()
        assert rows(project, "FROM {schema}.totals ORDER BY shop") == rows(project, expected)


class TestCommits:
    def test_each_build_is_one_commit(self, project, sales):
        configs = {
            "whole": "materialized='table'",
            "appended": "materialized='incremental'",
            "replaced": "materialized='incremental', unique_key='shop'",
            "merged": "materialized='incremental', unique_key='id', incremental_strategy='merge'",
            "overwritten": "materialized='incremental', partition_by='shop', "
            "incremental_strategy='insert_overwrite'",
        }
        add_models(
            **{name: f"{{{{ config({text}) }}}} from {SALES}" for name, text in configs.items()}
        )
        strategies()
        project.run_sql(
            "DELETE FROM {schema}.sales WHERE id NOT IN (0, 3); UPDATE {schema}.sales SET n = 10"
        )
        strategies()
        assert {version(project, name) for name in configs} == {1}
        sums = {
            name: rows(project, f"SELECT sum(n) FROM {{schema}}.{name}")[0][0] for name in configs
        }
        assert sums == {
            "whole": 20,
            "appended": 29,
            "replaced": 26,
            "merged": 27,
            "overwritten": 26,
        }


class TestNullColumns:
    @pytest.mark.parametrize("kind", ["table", "incremental", "materialized_view"])
    def test_they_are_integers(self, project, kind):
        config = f"materialized='{kind}', on_schema_change='fail'"
        add_models(**{f"a_{kind}": f"{{{{ config({config}) }}}} select 1 as id, null as rating"})
        strategies("--select", f"a_{kind}")
        strategies("--select", f"a_{kind}")
        assert set(rows(project, f"SELECT typeof(rating) FROM {{schema}}.a_{kind}")) == {
            ("INTEGER",)
        }


class TestIntervals:
    @pytest.mark.parametrize("kind", ["table", "materialized_view"])
    def test_no_model_reads_one_as_text(self, project, kind):
        add_models(
            **{kind + "_a": f"{{{{ config(materialized='{kind}') }}}} select to_days(9) as d"}
        )
        strategies("--select", kind + "_a")
        add_models(**{kind + "_b": f"select max(d) as d from {{{{ ref('{kind}_a') }}}}"})
        (result,) = run_dbt(["run", "--select", kind + "_a"], expect_pass=False)
        assert f"{kind}_b would sort and compare it as text" in result.message


class TestContractsAndDocs:
    SCHEMA = """
models:
  - name: checked
    description: Sales that passed.
    config:
      materialized: table
      contract: {enforced: true}
      persist_docs: {relation: true, columns: true}
    columns:
      - name: n
        data_type: integer
        description: It's a count.
        constraints: [{type: check, expression: n > 0}]
"""

    def test_a_breach_leaves_the_table_and_docs_reach_the_catalog(self, project, sales):
        write_file(self.SCHEMA, "models", "schema.yml")
        add_models(checked=f"select n from {SALES}", seen="from {{ ref('checked') }}")
        strategies()
        project.run_sql("UPDATE {schema}.sales SET n = 0")
        run_dbt(["run"], expect_pass=False)
        assert rows(project, "SELECT sum(n) FROM {schema}.checked") == [(9,)]

        run_dbt(["docs", "generate"])
        nodes = json.loads(Path("target/catalog.json").read_text())["nodes"]
        assert nodes["model.test.checked"]["metadata"]["comment"] == "Sales that passed."
        assert nodes["model.test.checked"]["columns"]["n"]["comment"] == "It's a count."
        assert nodes["model.test.seen"]["metadata"]["type"] == "VIEW"
        assert nodes["model.test.seen"]["columns"]["n"]["type"] == "INTEGER"


class TestHooksSeedsAndPython:
    @pytest.fixture(scope="class")
    def project_config_update(self):
        return {"on-run-start": "create macro twice(x) as 2 * x"}

    def test_a_seed_goes_through_a_macro_and_python(self, project):
        write_file("\ufeffid,name\r\n1,Åsa\r\n", "seeds", "people.csv")
        add_models(
            doubled="{{ config(materialized='table') }} "
            "select twice(id) as id, name from {{ ref('people') }}"
        )
        write_file(
            "def model(dbt, session):\n"
            "    return dbt.ref('doubled').df().assign(shouted=lambda f: f.name.str.upper())\n",
            "models",
            "loud.py",
        )
        run_dbt(["build"])
        assert rows(project, "FROM {schema}.loud") == [(2, "Åsa", "ÅSA")]


class TestSiltProject:
    @pytest.fixture(scope="class")
    def lake(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("lake")
        (folder / "models").mkdir()
        (folder / "silt.yaml").write_text("name: lake\n")
        (folder / "models/a.sql").write_text("MODEL (name bronze.a, kind FULL); FROM range(4) t(i)")
        (folder / "models/b.sql").write_text(
            "MODEL (name bronze.b, kind VIEW); FROM bronze.a WHERE i > 1"
        )
        silt.Project(folder).run()
        return folder

    @pytest.fixture(scope="class")
    def dbt_profile_target(self, lake):
        return {"type": "silt", "project": str(lake)}

    def test_its_models_are_sources(self, project):
        write_file("sources: [{name: bronze, tables: [name: b]}]", "models", "sources.yml")
        add_models(
            total="{{ config(materialized='materialized_view') }} "
            "select sum(i) as i from {{ source('bronze', 'b') }}"
        )
        strategies()
        assert rows(project, "FROM {schema}.total") == [(5,)]
