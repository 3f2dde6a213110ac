"""Three models that follow one table's log, each of which must end up equal to it."""

KINDS = {
    "m.mirror": "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)",
    "m.history": "APPLY_CHANGES (keys id, sequence_by _sequence, scd_type 2)",
    "m.trail": "APPEND",
}
CURRENT_ROWS = {
    "m.mirror": "m.mirror",
    "m.history": "(FROM m.history WHERE __END_AT IS NULL)",
    "m.trail": """(FROM m.trail WHERE _sequence > (
          SELECT coalesce(max(_sequence), -1) FROM m.trail WHERE _change_type = 'truncate')
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY _sequence DESC, is_there DESC) = 1
          AND is_there)""".replace("is_there", "(_change_type IN ('insert', 'update_postimage'))"),
}


class Following:
    def __init__(self, project, database, setup, url=None):
        """`setup` makes the table t, which has the columns id and v."""
        self.project = project
        self.database = database
        database.sql(setup)
        project.connect(url or database.url)
        for name, kind in KINDS.items():
            project.mirror(name, "CDC (connection db, table t)", kind)
        self.run()

    def run(self, *flags, columns="id, v"):
        """Returns all that the run has printed."""
        done = self.project.silt("run", *flags)
        said = done.stdout + done.stderr
        expected = self.database.sql(f"SELECT {columns} FROM t ORDER BY id")
        expected = [["" if value == "NULL" else value for value in row] for row in expected]
        queries = (f"SELECT '{name}', {columns} FROM {rows}" for name, rows in CURRENT_ROWS.items())
        found = self.project.rows(" UNION ALL ".join(queries) + " ORDER BY id")
        for name in KINDS:
            assert [row[1:] for row in found if row[0] == name] == expected, f"{name}: {said}"
        return said

    def after(self, sql, columns="id, v"):
        self.database.sql(sql)
        return self.run(columns=columns)

    def trail(self):
        """The change rows since the first snapshot."""
        return self.project.rows(
            """SELECT _change_type, id FROM m.trail WHERE _sequence > 0
            ORDER BY _sequence, id, 1 DESC"""
        )
