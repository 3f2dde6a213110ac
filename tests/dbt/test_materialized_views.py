"""dbt's suite for materialized views, which asks each adapter for these few steps."""

from dbt.tests.adapter.materialized_view.basic import MaterializedViewBasic
from dbt.tests.adapter.materialized_view.changes import (
    MaterializedViewChanges,
    MaterializedViewChangesApplyMixin,
    MaterializedViewChangesContinueMixin,
    MaterializedViewChangesFailMixin,
)
from dbt.tests.util import get_connection, get_model_file, run_dbt, set_model_file


def relation_type(project, relation):
    with get_connection(project.adapter):
        found = project.adapter.list_relations_without_caching(relation)
    return next((each.type for each in found if each.identifier == relation.identifier), None)


def partition_columns(project, relation):
    return project.run_sql(f"SELECT partitionColumns FROM (DESCRIBE DETAIL {relation})", "one")[0]


class TestBasics(MaterializedViewBasic):
    query_relation_type = staticmethod(relation_type)

    @staticmethod
    def insert_record(project, table, record):
        project.run_sql(f"INSERT INTO {table} VALUES {record}")

    @staticmethod
    def refresh_materialized_view(project, materialized_view):
        run_dbt(["run", "--select", materialized_view.identifier])

    @staticmethod
    def query_row_count(project, relation):
        return project.run_sql(f"SELECT count(*) FROM {relation}", "one")[0]


class Changes(MaterializedViewChanges):
    query_relation_type = staticmethod(relation_type)
    # Left out: only other partitions count as a change, and they always need a rebuild.
    test_change_is_applied_via_alter = test_change_is_not_applied_via_alter = None

    @staticmethod
    def check_start_state(project, materialized_view):
        assert partition_columns(project, materialized_view) == []

    @staticmethod
    def check_state_alter_change_is_applied(project, materialized_view):
        assert relation_type(project, materialized_view) == "materialized_view"

    @staticmethod
    def change_config_via_replace(project, materialized_view):
        text = get_model_file(project, materialized_view)
        set_model_file(
            project, materialized_view, text.replace("view',", "view', partition_by='id'")
        )

    @staticmethod
    def check_state_replace_change_is_applied(project, materialized_view):
        assert partition_columns(project, materialized_view) == ["id"]


class TestApply(Changes, MaterializedViewChangesApplyMixin):
    pass


class TestContinue(Changes, MaterializedViewChangesContinueMixin):
    pass


class TestFail(Changes, MaterializedViewChangesFailMixin):
    pass
