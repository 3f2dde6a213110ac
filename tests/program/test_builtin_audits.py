"""Each built-in audit passes on one set of rows and fails on another."""

import json

UUID = "'0b1e7c52-6f0e-4a53-9d0c-3f1f6b1f9a11'"
# The audit, then rows of (a, b) that pass and that fail.
CASES = [
    ("not_null(columns := (a, b))", "(1, 1)", "(1, NULL)"),
    ("not_null(columns := a, condition := b > 1)", "(NULL, 1)", "(NULL, 2)"),
    ("unique_values(columns := (a, b))", "(1, 1), (2, 2)", "(1, 1), (2, 1)"),
    ("unique_combination_of_columns(columns := (a, b))", "(1, 1), (2, 1)", "(1, 1), (1, 1)"),
    ("forall(criteria := (a > 0, b > a))", "(1, 2)", "(1, 1)"),
    ("accepted_values(column := a, is_in := ('x', 'y'))", "('x', 1), (NULL, 1)", "('z', 1)"),
    ("not_accepted_values(column := a, is_in := [1])", "(2, 1)", "(1, 1)"),
    ("accepted_range(column := a, min_v := -1)", "(-1, 1)", "(-2, 1)"),
    ("accepted_range(column := a, max_v := 5, inclusive := false)", "(4, 1)", "(5, 1)"),
    ("not_empty_string(column := a)", "(' ', 1)", "('', 1)"),
    ("string_length_equal(column := a, v := 2)", "('äö', 1)", "('a', 1)"),
    ("string_length_between(column := a, min_v := 1, max_v := 2)", "('ab', 1)", "('abc', 1)"),
    ("valid_uuid(column := a)", f"({UUID}, 1)", "('0b1e7c52', 1)"),
    ("valid_email(column := a)", "('a.b@example.org', 1)", "('a@b', 1)"),
    ("valid_url(column := a)", "('https://example.org/a', 1)", "('example.org', 1)"),
    ("valid_http_method(column := a)", "('GET', 1)", "('GOT', 1)"),
    ("match_regex_pattern_list(column := a, patterns := ('^a', 'z$'))", "('z', 1)", "('b', 1)"),
    ("not_match_regex_pattern_list(column := a, patterns := ('^a', 'z$'))", "('b', 1)", "('z', 1)"),
    ("match_like_pattern_list(column := a, patterns := ('a%', '%z'))", "('z', 1)", "('b', 1)"),
    ("not_match_like_pattern_list(column := a, patterns := ('a%'))", "('b', 1)", "('ab', 1)"),
    ("number_of_rows(threshold := 1)", "(1, 1), (1, 1)", "(1, 1)"),
    ("at_least_one(column := a)", "(1, 1), (NULL, 1)", "(NULL, 1)"),
    ("not_constant(column := a)", "(1, 1), (2, 1)", "(1, 1), (1, 2)"),
    ("not_null_proportion(column := a, threshold := 0.5)", "(1, 1)", "(1, 1), (NULL, 1)"),
    ("sequential_values(column := a, interval := 2)", "(3, 1), (1, 1)", "(1, 1), (2, 1)"),
    ("mean_in_range(column := a, min_v := 1, max_v := 2)", "(0, 1), (4, 1)", "(0, 1), (5, 1)"),
    ("stddev_in_range(column := a, max_v := 1)", "(0, 1), (1, 1)", "(0, 1), (5, 1)"),
    ("z_score(column := a, threshold := 1)", "(0, 1), (1, 1)", "(0, 1), (0, 1), (9, 1)"),
    (
        "mutually_exclusive_ranges(lower_bound_column := a, upper_bound_column := b)",
        "(1, 2), (2, 3)",
        "(1, 3), (2, 4)",
    ),
    (
        "kl_divergence(column := a, target_column := b, threshold := 0.1)",
        "(1, 2), (2, 1)",
        "(1, 2), (1, 2), (1, 2), (2, 1)",
    ),
    (
        "chi_square(column_a := a, column_b := b, critical_value := 3.8)",
        "(1, 1), (1, 1), (2, 2), (2, 2)",
        "(1, 1), (1, 2), (2, 1), (2, 2)",
    ),
]


def test_each_audit_tells_good_rows_from_bad(project):
    for number, (audit, good, bad) in enumerate(CASES):
        for name, rows in (("good", good), ("bad", bad)):
            project.write(
                f"models/{name}_{number}.sql",
                f"MODEL (name {name}.m{number}, kind FULL, audits ({audit}));"
                f"FROM (VALUES {rows}) t(a, b)",
            )
    results = {
        row["model"]: row for row in json.loads(project.silt("run", "--json", code=1).stdout)
    }
    for number, (audit, _, _) in enumerate(CASES):
        assert results[f"good.m{number}"]["error"] is None, audit
        assert f"the audit {audit.split('(')[0]} fails" in results[f"bad.m{number}"]["error"], audit
