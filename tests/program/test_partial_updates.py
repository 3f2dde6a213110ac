"""Random histories of compressed updates, with repeats and in any batches, give their table."""

import json
import random

import pytest

COLUMNS = ["n", "note", "ok"]


def history(chance, changes_keys):
    """GoldenGate's messages, and the rows that they leave."""
    rows, messages = {}, []
    for pos in range(1, 120):
        key, other = chance.randrange(6), chance.randrange(6)
        values = zip(COLUMNS, [pos, f"note {pos}", pos % 2 == 0], strict=True)
        row = {name: None if chance.random() < 0.2 else value for name, value in values}
        if key not in rows:
            rows[key] = row
            message = {"op_type": "I", "after": {"id": key, **row}}
        elif chance.random() < 0.15:
            del rows[key]
            message = {"op_type": "D", "before": {"id": key}}
        else:
            changed = dict(chance.sample(sorted(row.items()), chance.randrange(2)))
            target = other if changes_keys and other not in rows else key
            rows[target] = rows.pop(key) | changed
            message = {"op_type": "U", "before": {"id": key}, "after": {"id": target, **changed}}
        messages.append({"table": "S.T", "pos": f"{pos:020}", **message})
    return messages, rows


@pytest.mark.parametrize("seed", range(4))
def test_other_columns_keep_their_values(project, seed):
    """Keys change in half of the histories. In the others, the batches come in any order."""
    chance, changes_keys = random.Random(seed), seed % 2 == 0
    messages, rows = history(chance, changes_keys)
    if not changes_keys:
        chance.shuffle(messages)
    options = "max_files_per_batch 1" + ("" if changes_keys else ", on_unknown_row accept")
    project.mirror("t.m", f"FILES (path 'in', envelope goldengate, {options})")
    cuts = [0, *sorted(chance.sample(range(10, len(messages)), 6)), len(messages)]
    for number in range(len(cuts) - 1):
        part = messages[max(0, cuts[number] - chance.randrange(9)) : cuts[number + 1]]
        chance.shuffle(part)
        project.write(f"in/{number}.json", "".join(json.dumps(each) + "\n" for each in part))
    project.silt("run")
    found = project.arrow(f"SELECT id, {', '.join(COLUMNS)} FROM t.m").to_pylist()
    assert {row.pop("id"): row for row in found} == rows
