"""What ./dev package has written, installed outside the checkout."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
from doc_examples import script
from harness import ROOT

pytestmark = pytest.mark.xdist_group("packages")

BARE = {"PATH": "/usr/bin:/bin", "AWS_EC2_METADATA_DISABLED": "true"}
MODEL = "import silt\nsilt.model('from_python')(lambda: [{'n': 7}])"
USE = """
import pathlib, silt
project = silt.Project("shop")
assert project.sql("FROM from_python").rows() == [{"n": 7}]
assert [row["status"] for row in project.run("+gold.daily_revenue")] == ["unchanged"] * 3
print(pathlib.Path("/proc/self/maps").read_text())
"""
# Python's own builds of these libraries come first, and then each of silt's is opened.
BESIDE_OTHERS = """
import ctypes, pathlib, sqlite3, ssl
import deltalake, duckdb, pyarrow, silt
duckdb.sql("SELECT strftime(now(), '%c'), 1.5::TEXT").fetchall()
for library in pathlib.Path(silt.__file__).parent.glob("_native/**/*.so*"):
    ctypes.CDLL(library)
"""


def run(*command, folder, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=BARE | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def only(pattern):
    (path,) = ROOT.glob(f"dist/{pattern}")
    return path


def try_example(program, folder):
    run(program, "init", "shop", folder=folder)
    loaded = run(program, "run", folder=folder / "shop", LD_DEBUG="files")
    assert loaded.stdout.count(" changed") == 3
    assert not re.search(
        rf"init: {re.escape(str(ROOT))}/(build|\.dev/env/lib/libduckdb)", loaded.stderr
    )
    assert (
        "2024-01-15"
        in run(program, "sql", "FROM gold.daily_revenue", folder=folder / "shop").stdout
    )


@pytest.mark.parametrize("python", ["python3.10", "python3.11", "env"])
def test_the_wheel_in_an_empty_environment(tmp_path, python):
    run(ROOT / f".dev/{python}/bin/python", "-m", "venv", "--without-pip", "venv", folder=tmp_path)
    programs = tmp_path / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-index", only("*.whl"), folder=tmp_path)
    try_example(programs / "silt", tmp_path)
    (tmp_path / "shop/models/a.py").write_text(MODEL)
    run(programs / "silt", "run", folder=tmp_path / "shop", PATH="/nowhere")
    mapped = run(programs / "python", "-c", USE, folder=tmp_path).stdout
    assert "_native/silt-libduckdb" in mapped and f"{ROOT}/build" not in mapped


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    with tarfile.open(only("*.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir()).rename(folder / "moved here")


def test_the_archive(unpacked, tmp_path):
    (tmp_path / "silt").symlink_to(unpacked / "bin/silt")
    try_example(tmp_path / "silt", tmp_path)
    assert (
        "DuckDB (MIT), and the libraries within it"
        in (unpacked / "THIRD-PARTY-NOTICES").read_text()
    )
    for file in unpacked.rglob("*"):
        assert file.is_dir() or bytes(ROOT / ".dev") not in file.read_bytes(), file


def test_dbt_finds_the_adapter(unpacked, tmp_path):
    (tmp_path / "dbt_project.yml").write_text("{name: a, profile: a}")
    (tmp_path / "profiles.yml").write_text("a: {outputs: {default: {type: silt, warehouse: w}}}")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/one.sql").write_text("{{ config(materialized='table') }} select 1 as n")
    dbt = [os.environ["PEERS_PYTHON"], "-m", "dbt.cli.main", "--no-send-anonymous-usage-stats"]
    run(*dbt, "run", folder=tmp_path, PYTHONPATH=str(unpacked / "python"))
    assert (tmp_path / "w/main/one/_delta_log").is_dir()
    assert "dbt/include/silt/dbt_project.yml" in zipfile.ZipFile(only("*.whl")).namelist()


def test_beside_other_builds_of_its_libraries(unpacked, tmp_path):
    run(unpacked / "bin/silt", "init", ".", folder=tmp_path)
    code = BESIDE_OTHERS + script()
    run(sys.executable, "-c", code, folder=tmp_path, PYTHONPATH=str(unpacked / "python"))


def test_what_is_loaded_on_first_use(unpacked, project, mysql, postgres, monkeypatch):
    monkeypatch.setattr("harness.SILT", unpacked / "bin/silt")
    for server in (mysql, postgres):
        database = server.new_database()
        database.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        project.connect(database.url)
        project.mirror(
            "a", "TABLE (connection db, table t)", "FULL, cron '@daily', timezone 'Asia/Tokyo'"
        )
        project.silt("run", "--full-refresh")
        assert project.rows("FROM a") == [["1"]]
