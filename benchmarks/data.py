"""Payments, made from their ids so that every run gets the same."""

COLUMNS = "id, customer_id, amount, status, reference, created_at, updated_at"


def payments(ids: str, revision: int = 0) -> str:
    """A query for the payments whose ids the relation `ids` holds in its one column."""
    return f"""
        SELECT id::BIGINT AS id,
               (hash(id, 1) % 1000000)::BIGINT AS customer_id,
               (hash(id, 2, {revision}) % 10000000) / 100 AS amount,
               ['paid', 'pending', 'refunded', 'failed'][1 + (hash(id, 3, {revision}) % 4)::INT]
                   AS status,
               left(md5(id::VARCHAR), 22) AS reference,
               TIMESTAMP '2024-01-01' + to_seconds(id) AS created_at,
               TIMESTAMP '2024-01-01' + to_seconds(id + (hash(id, 4) % 86400)::BIGINT)
                   + to_days({revision}) AS updated_at
        FROM {ids} AS ids(id)"""


def recent_ids(rows: int, count: int) -> str:
    """The last ids of a table with that many rows, and 5% that follow them, in no order."""
    first = rows - count * 95 // 100
    return f"(FROM range({first}, {first + count}) r(i) ORDER BY hash(i))"


def scattered_ids(rows: int, count: int, seed: int = 0) -> str:
    """One id from each stretch of a table with that many rows, and 5% new ones, in no order."""
    step = rows * 105 // 100 // count
    ids = f"SELECT i * {step} + hash(i, {seed}, 0) % {step} FROM range({count}) r(i)"
    return f"({ids} ORDER BY hash(i, 0))"
