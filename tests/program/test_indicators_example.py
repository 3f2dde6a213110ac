"""The example in examples/indicators, before and after its files are republished."""

import os
import shutil
from datetime import UTC, datetime

from harness import ROOT

# The day of the run, and the day on which its files were modified.
FIRST = ("2024-03-02", "2024-03-01")
SECOND = ("2024-09-02", "2024-09-01")


def load(project, edition, times):
    run_day, file_day = times
    modified = datetime.fromisoformat(file_day).replace(tzinfo=UTC).timestamp()
    for file in (ROOT / "examples" / "indicators" / edition).iterdir():
        landed = project.write(f"landing/{file.name}", file.read_bytes())
        os.utime(landed, (modified, modified))
    project.silt("run", "--now", run_day)
    project.silt("check", "--strict")
    project.silt("verify", "--strict", "master.indicators")


def master_rows(project):
    rows = project.rows(
        "SELECT concat_ws(' ', indicator, country, year, source), value, "
        "loaded_at::DATE, file_modified_at::DATE FROM master.indicators ORDER BY 1"
    )
    return [(key, float(value), tuple(times)) for key, value, *times in rows]


def test_republished_files_revise_add_and_withdraw_values(project):
    shutil.copytree(
        ROOT / "examples" / "indicators",
        project.folder,
        ignore=shutil.ignore_patterns("warehouse"),
        dirs_exist_ok=True,
    )
    project.silt("check", "--strict")

    load(project, "landing", FIRST)
    assert master_rows(project) == [
        ("ENROL XAA 2022 schools", 97.5, FIRST),
        ("ENROL XBB 2022 schools", 88.0, FIRST),
        ("LIFE XAA 2021 census", 80.0, FIRST),
        ("LIFE XAA 2021 health", 80.4, FIRST),
        ("LIFE XBB 2021 health", 71.9, FIRST),
        ("LIFE XBB 2022 health", 72.3, FIRST),
        ("POP XAA 2021 census", 5.1, FIRST),
        ("POP XAA 2022 census", 5.2, FIRST),
        ("POP XBB 2021 census", 12.4, FIRST),
        ("POP XBB 2022 census", 12.6, FIRST),
    ]

    load(project, "later", SECOND)
    assert master_rows(project) == [
        ("ENROL XAA 2022 schools", 97.5, FIRST),
        ("ENROL XBB 2022 schools", 88.0, FIRST),
        ("ENROL XBB 2023 schools", 89.5, SECOND),
        ("LIFE XAA 2021 census", 80.0, FIRST),
        ("LIFE XAA 2021 health", 80.4, FIRST),
        ("LIFE XBB 2021 health", 72.0, SECOND),
        ("POP XAA 2021 census", 5.1, FIRST),
        ("POP XAA 2022 census", 5.25, SECOND),
        ("POP XAA 2023 census", 5.3, SECOND),
        ("POP XBB 2022 census", 12.6, FIRST),
        ("POP XBB 2023 census", 12.9, SECOND),
    ]
    assert project.rows(
        "SELECT rows_inserted, rows_updated, rows_deleted FROM silt.runs "
        "WHERE model = 'master.indicators' ORDER BY started_at"
    ) == [["10", "0", "0"], ["3", "2", "2"]]
    assert project.rows(
        "SELECT DISTINCT indicator_name, unit, country_name FROM master.indicators "
        "WHERE year = 2023 ORDER BY ALL"
    ) == [
        ["Population (invented)", "millions", "Invented Northland"],
        ["Population (invented)", "millions", "Invented Southland"],
        ["School enrolment (invented)", "percent", "Invented Southland"],
    ]
