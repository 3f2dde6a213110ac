"""The command line: help, init, output formats, and what happens on a terminal."""

import contextlib
import json
import os
import pty
import select
import subprocess
import time
from decimal import Decimal

import pytest
from harness import ENVIRONMENT, SILT

COMMON_OPTIONS = ["--project", "--env", "--threads", "--memory-limit", "--json", "--now"]
ENDLESS_QUERY = "SELECT sum(hash(i)) AS total FROM range(1000000000000) r(i)"


def shell(project, command):
    """Runs a command line in which `silt` is the program under test."""
    script = f'silt() {{ "$0" "$@"; }}; {command}'
    return subprocess.run(
        ["bash", "-ec", script, SILT.resolve()],
        cwd=project.folder,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
    )


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor = descriptor
        self.process = process
        self.unread = b""

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def expect(self, text):
        """Reads on until silt has shown the text."""
        deadline = time.monotonic() + 60
        while text.encode() not in self.unread:
            left = deadline - time.monotonic()
            is_ready = left > 0 and select.select([self.descriptor], [], [], left)[0]
            assert is_ready, f"no {text} in {self.unread}"
            self.unread += os.read(self.descriptor, 4096)
        self.unread = self.unread.partition(text.encode())[2]


@contextlib.contextmanager
def terminal(project, *arguments):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", SILT, *arguments],
        cwd=project.folder,
        env={**ENVIRONMENT, "HOME": str(project.folder), "TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_help_names_the_commands_and_exit_codes(project):
    text = project.silt("--help").stdout
    assert all(word in text for word in ["init", "run", "sql", "Exit codes"])
    assert project.silt(code=2).stderr == text
    assert project.silt("--version").stdout.startswith("silt ")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("init", ["DIR"]),
        ("run", ["MODEL", "a+", "--full-refresh"]),
        ("sql", ["--file", "--format", "csv", "--output", "shell"]),
    ],
)
def test_help_of_a_command_has_its_options_and_an_example(project, command, words):
    text = project.silt(command, "--help").stdout
    assert [word for word in [*words, *COMMON_OPTIONS, "Example"] if word not in text] == []


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("rnu", "run"),
        ("run --ful-refresh", "--full-refresh"),
        ("run --threads 0", "--threads"),
        ("run --memory-limit lots", "2GB"),
        ("run --project nowhere", "nowhere"),
        ("sql --format xml", "csv"),
        ("sql --output rows.ods", ".parquet"),
        ("sql -f absent.sql", "absent.sql"),
    ],
)
def test_wrong_usage_exits_2_with_a_hint(project, arguments, hint):
    done = project.silt(*arguments.split(), code=2)
    assert hint in done.stderr
    assert done.stdout == ""


def test_what_init_says_to_type_works(project):
    advice = project.silt("init", "my demo").stdout
    commands = [line for line in advice.splitlines() if line.startswith("  ")]
    done = shell(project, "\n".join(commands))
    assert (done.returncode, done.stderr) == (0, "")
    runs = "SELECT count(*) FROM silt.runs WHERE status = 'changed'"
    assert json.loads(project.silt("sql", "--project", "my demo", "--json", runs).stdout) == [
        {"count_star()": 6}
    ]


def test_init_overwrites_nothing(project):
    assert "silt.yaml" in project.silt("init", code=2).stderr
    assert [path.name for path in project.folder.iterdir()] == ["silt.yaml"]
    assert "name: test" in (project.folder / "silt.yaml").read_text()


def test_run_prints_a_line_for_each_model_and_errors_apart(project):
    project.write("models/a.sql", "MODEL (name t.a, kind FULL); FROM range(1234)")
    project.write("models/b.sql", "MODEL (name t.b, kind FULL); SELECT error('broken') AS x")
    done = project.silt("run", code=1)
    lines = sorted(done.stdout.splitlines())
    assert [line.split()[:2] for line in lines] == [["t.a", "changed"], ["t.b", "failed"]]
    assert "1,234 inserted" in lines[0]
    assert done.stderr == "error: t.b: models/b.sql:1: broken\n"
    results = json.loads(project.silt("run", "--json", code=1).stdout)
    assert [(row["model"], row["status"]) for row in results] == [
        ("t.a", "unchanged"),
        ("t.b", "failed"),
    ]
    assert "broken" in results[1]["error"]


def test_common_options_take_effect_before_or_after_the_command(project):
    query = "SELECT current_setting('threads') AS threads, current_setting('memory_limit') AS bytes"
    done = project.silt("--threads", 3, "--json", "sql", "--memory-limit", "256MiB", query)
    assert json.loads(done.stdout) == [{"threads": 3, "bytes": "192.0 MiB"}]


def test_csv_quotes_only_what_it_must(project):
    query = (
        """SELECT NULL AS a, '' AS b, ' x ' AS "c,d", 'say "hi"' AS e, E'1\\n2' AS f, [1, 2] AS g"""
    )
    assert project.silt("sql", "--format", "csv", query).stdout == (
        'a,b,"c,d",e,f,g\n,"", x ,"say ""hi""","1\n2","[1, 2]"\n'
    )


def test_json_keeps_types_and_digits(project):
    query = """SELECT 9223372036854775807 AS id, -0.10::DECIMAL(2, 2) AS d, 'nan'::DOUBLE AS x,
               true AS b, NULL AS n, E'"\\n' AS s, {k: [1, NULL]} AS r, DATE '2024-01-15' AS day"""
    assert json.loads(
        project.silt("sql", "--format", "json", query).stdout, parse_float=Decimal
    ) == [
        {
            "id": 9223372036854775807,
            "d": Decimal("-0.10"),
            "x": "nan",
            "b": True,
            "n": None,
            "s": '"\n',
            "r": {"k": [1, None]},
            "day": "2024-01-15",
        }
    ]


def test_json_stays_valid_with_nan_inside_a_list(project):
    text = project.silt("sql", "--json", "SELECT ['nan'::DOUBLE, 1] AS x").stdout
    assert json.loads(text, parse_constant=pytest.fail)[0]["x"][1] == 1


def test_table_aligns_columns_and_shows_control_characters(project):
    query = "FROM (VALUES ('größe', 1), (NULL, 100), (chr(27), 10)) v(label, n)"
    assert project.silt("sql", query).stdout.splitlines() == [
        "label    n",
        "-----  ---",
        "größe    1",
        "NULL   100",
        "\\x1b    10",
        "(3 rows)",
    ]


@pytest.mark.parametrize(("form", "text"), [("csv", "id\n"), ("json", "[]\n")])
def test_no_rows(project, form, text):
    assert project.silt("sql", "--format", form, "SELECT 1 AS id WHERE false").stdout == text


def test_output_takes_any_statement_that_gives_rows(project):
    project.silt(
        "sql", "--output", "it's.csv", "CREATE TABLE t.a AS SELECT 7 AS id; FROM t.a -- all"
    )
    assert (project.folder / "it's.csv").read_text() == "id\n7\n"
    assert project.arrow("DESCRIBE HISTORY t.a")["version"].to_pylist() == [0]


def test_script_stops_at_its_first_error_and_names_the_line(project):
    project.write(
        "load.sql",
        "CREATE TABLE t.a AS SELECT ';' AS text; -- ;\n"
        "INSERT INTO t.a\nSELECT absent;\n"
        "DROP TABLE t.a;\n",
    )
    assert "load.sql:3" in project.silt("sql", "-f", "load.sql", code=1).stderr
    assert project.rows("FROM t.a") == [[";"]]


def test_sql_works_outside_a_project_and_leaves_nothing_there(project):
    (project.folder / "silt.yaml").unlink()
    project.silt("sql", "CREATE TABLE delta.`here` AS SELECT 7 AS id")
    assert shell(project, "echo 'FROM delta.`here`' | silt sql --format csv").stdout == "id\n7\n"
    assert [path.name for path in project.folder.iterdir()] == ["here"]


def test_queries_work_in_a_project_with_a_broken_model(project):
    project.write("models/a.sql", "MODEL (name t.a, kind FULL); SELECT 7 AS id")
    project.silt("run")
    project.write("models/b.sql", "MODEL (nmae")
    assert project.rows("FROM t.a") == [["7"]]


def test_output_that_cannot_be_written_is_an_error(project):
    done = shell(project, "silt sql 'SELECT 1' > /dev/full")
    assert done.returncode == 1
    assert "standard output" in done.stderr


def test_a_reader_that_leaves_early_causes_no_noise(project):
    done = shell(project, "silt sql --format csv 'FROM range(1000000000000) r(id)' | head -2")
    assert (done.stdout, done.stderr) == ("id\n0\n", "")


def test_shell_survives_errors_and_remembers_statements(project):
    with terminal(project, "sql") as screen:
        for line, answer in [
            ("FROM t.absent;", "does not exist"),
            ("CREATE TABLE t.a AS SELECT 6 AS n;", "(1 row)"),
            ("SELECT n * 707\nFROM t.a;", "4242"),
        ]:
            screen.expect("silt> ")
            screen.type(line + "\n")
            screen.expect(answer)
        screen.expect("silt> ")
        screen.type("exit\n")
        assert screen.process.wait(60) == 0
    with terminal(project, "sql") as screen:
        screen.expect("silt> ")
        screen.type("\x1b[A\n")
        screen.expect("4242")
    assert (project.folder / ".silt_history").stat().st_mode & 0o077 == 0


def test_shell_sees_what_others_commit(project):
    project.silt("sql", "CREATE TABLE t.a AS SELECT 1111 AS n")
    with terminal(project, "sql") as screen:
        for total in ["1111", "2222"]:
            screen.expect("silt> ")
            screen.type("SELECT sum(n) FROM t.a;\n")
            screen.expect(total)
            project.silt("sql", "INSERT INTO t.a VALUES (1111)")


def test_ctrl_c_ends_the_statement_but_not_the_shell(project):
    with terminal(project, "sql") as screen:
        screen.expect("silt> ")
        screen.type(f"CREATE TABLE t.a AS {ENDLESS_QUERY};\n")
        screen.expect("%")
        screen.type("\x03")
        screen.expect("silt> ")
        screen.type("SHOW TABLES;\n")
        screen.expect("(0 rows)")


def test_run_shows_a_progress_bar_and_can_be_interrupted(project):
    project.write("models/a.sql", f"MODEL (name t.slow, kind FULL); {ENDLESS_QUERY}")
    with terminal(project, "run") as screen:
        screen.expect("t.slow ")
        screen.expect("[")
        screen.expect("%")
        screen.type("\x03")
        assert screen.process.wait(60) != 0
    project.write("models/a.sql", "MODEL (name t.slow, kind FULL); SELECT 1 AS total")
    assert project.silt("run").stderr == ""
