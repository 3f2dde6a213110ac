"""Queries, in DuckDB's SQL, for rows that are easy to store or read wrongly."""

PRIMITIVES = r"""
    SELECT id, flag, i8::TINYINT AS i8, i16::SMALLINT AS i16, i32::INT AS i32, i64::BIGINT AS i64,
        f32::FLOAT AS f32, f64::DOUBLE AS f64, d5::DECIMAL(5, 2) AS d5, d18::DECIMAL(18, 4) AS d18,
        d38::DECIMAL(38, 10) AS d38, note, bytes::BLOB AS bytes, born::DATE AS born,
        seen::TIMESTAMPTZ AS seen
    FROM (VALUES
        (1, false, '-128', '-32768', '-2147483648', '-9223372036854775808', '-inf', '5e-324',
            '-999.99', '-99999999999999.9999', '-9999999999999999999999999999.9999999999', '',
            '', '0001-01-01', '1969-12-31 23:59:59.999999+00'),
        (2, true, '127', '32767', '2147483647', '9223372036854775807', '0.1', 'nan',
            '999.99', '99999999999999.9999', '9999999999999999999999999999.9999999999', 'é"\😀',
            '\x00\xFF', '9999-12-31', '2024-02-29 12:00:00.123456+05:30'),
        (3, true, '0', '0', '0', '9007199254740993', 'nan', '-0.0', '0.01', '0', '1e-10', 'a',
            'a', '1582-10-10', '1500-01-01 00:00:00+00'),
        (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS v(id, flag, i8, i16, i32, i64, f32, f64, d5, d18, d38, note, bytes, born, seen)"""

NESTED = """
    FROM (VALUES
        (1, [1, NULL], {a: 1, b: {c: 'x', d: [1.50]}}, MAP {'k': [1], 'none': NULL},
            [{seen: TIMESTAMPTZ '2024-01-01 00:00:00.000001+00', tags: MAP {1: 'one'}}], [[1], []]),
        (2, [], {a: NULL, b: NULL}, MAP {}, [NULL], [NULL, [NULL]]),
        (3, NULL, NULL, NULL, NULL, NULL)
    ) AS v(id, list, record, lookup, events, grid)"""

ODD_TEXTS = """
    SELECT unnest(texts) AS part, generate_subscripts(texts, 1) AS id
    FROM (SELECT ['a b', 'a/b', 'a=b', 'a%20b', '100%', 'a+b', 'x:y#z?', 'é😀', '..', ' ', 'null',
        'it''s "so"', NULL] AS texts)"""

TYPED_PARTITIONS = """
    FROM (VALUES
        (1, true, -5::BIGINT, 1.5::DOUBLE, 12.30, DATE '2024-02-29',
            TIMESTAMPTZ '2024-02-29 23:59:59.123456+00'),
        (2, false, 9007199254740993, 1e20, 0.01, DATE '1969-12-31',
            TIMESTAMPTZ '1969-12-31 00:00:00+00'),
        (3, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS v(id, flag, big, ratio, price, born, seen)"""

# Statistics hold these inexactly or not at all. Each group of rows is written to a file of its own.
AWKWARD_BOUNDS = """
    SELECT id, grp, seen::TIMESTAMPTZ AS seen, big::BIGINT AS big, exact::DECIMAL(38, 10) AS exact,
        ratio::DOUBLE AS ratio, small::FLOAT AS small, note, {n: id} AS inside
    FROM (VALUES
        (1, 1, '2024-01-01 00:00:00.000999+00', '9007199254740993',
            '12345678901234567890.0000000001', 'nan', '0.1', repeat('a', 100) || 'z'),
        (2, 1, '2024-01-01 00:00:00.000001+00', '9007199254740992', '1', '1', '0.1', 'a'),
        (3, 2, '1969-12-31 23:59:59.999499+00', '-9007199254740993',
            '-12345678901234567890.0000000001', '-inf', '0.7', repeat('😀', 100)),
        (4, 3, NULL, NULL, NULL, NULL, NULL, NULL),
        (5, 4, '2030-01-01 00:00:00+00', '0', '0', 'inf', '16777216', repeat(chr(1114111), 100))
    ) AS v(id, grp, seen, big, exact, ratio, small, note)"""

# Conditions on AWKWARD_BOUNDS in Spark's SQL, and the ids that meet them.
BOUND_CONDITIONS = {
    "seen > TIMESTAMP '2024-01-01 00:00:00.000998'": [1, 5],
    "seen < TIMESTAMP '1969-12-31 23:59:59.9995'": [3],
    "big > 9007199254740992": [1],
    "big < -9007199254740992": [3],
    "exact > 12345678901234567890": [1],
    "exact < -12345678901234567890": [3],
    "ratio > 2": [1, 5],
    "ratio = CAST('NaN' AS DOUBLE)": [1],
    "ratio < -1e308": [3],
    "small = CAST(0.1 AS FLOAT)": [1, 2],
    "small = CAST(0.7 AS FLOAT)": [3],
    f"note = '{'a' * 100}z'": [1],
    f"note >= '{'😀' * 100}'": [3, 5],
    f"note = '{chr(1114111) * 100}'": [5],
    "note IS NULL": [4],
    "inside.n = 2": [2],
}
