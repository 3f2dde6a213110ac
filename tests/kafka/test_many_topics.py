"""A list or a pattern of topics into one table."""

import pytest

pytestmark = pytest.mark.xdist_group("kafka")


def read(project, topics, kind="APPEND", query="id, _metadata.topic, _metadata.partition"):
    source = f"KAFKA (connection db, topic {topics})"
    tail = "GROUP BY window_start" if "WINDOWED" in kind else ""
    model = f"MODEL (name t.m, source {source}, kind {kind}); SELECT {query} FROM @source {tail};"
    project.write("models/m.sql", model)


def ids(project):
    project.silt("run")
    return [int(row[0]) for row in project.rows("SELECT id FROM t.m ORDER BY 1")]


def test_progress_goes_on_as_the_list_changes(project, kafka):
    old, new = kafka.new_topic(name="list.old"), kafka.new_topic(2, "list.new")
    old.send({"id": 1})
    new.send({"id": 0}, {"id": 2}, partition=1)
    new.delete_before(1, 1)
    read(project, "'list.old'")
    assert ids(project) == [1]
    old.send({"id": 3})
    read(project, "('list.new', 'list.old')")
    assert ids(project) == [1, 2, 3]
    assert project.rows("FROM t.m WHERE id = 2") == [["2", "list.new", "1"]]
    assert new.group_offsets("silt.t.m", 2) == [0, 2]

    old.send({"id": 4})
    new.send({"id": 5})
    read(project, "'list.new'")
    assert ids(project) == [1, 2, 3, 5]
    assert "no longer reads list.old" in project.silt("verify").stdout
    read(project, "'list.*'")
    assert ids(project) == [1, 2, 3, 4, 5]
    read(project, "('list.old', 'list.absent')")
    assert "has no topic list.absent" in project.silt("run", code=1).stderr


def test_a_pattern_picks_up_new_topics_and_notices_losses(project, kafka):
    first = kafka.new_topic(name="eu.first")
    first.send({"id": 0})
    pattern = "'eu.*', exclude_topics '*.test', starting_offsets latest"
    read(project, pattern)
    project.silt("run")
    kafka.new_topic(name="eu.second").send({"id": 1})
    kafka.new_topic(name="eu.test").send({"id": -1})
    assert ids(project) == [1]

    third = kafka.new_topic(name="eu.third")
    third.send({"id": 2}, {"id": 3})
    third.delete_before(0, 1)
    assert "topic eu.third, partition 0, offsets 0 to 0" in project.silt("run", code=1).stderr
    first.delete()
    assert "the topic eu.first was deleted" in project.silt("run", code=1).stderr
    read(project, pattern + ", on_data_loss skip")
    assert ids(project) == [1, 3]
    read(project, pattern)
    kafka.new_topic(name="eu.first").send({"id": 4})
    assert ids(project) == [1, 3, 4]


def test_a_python_model_keeps_the_topics_apart_for_its_watermark(project, kafka):
    fast, slow = kafka.new_topic(name="py.fast"), kafka.new_topic(name="py.slow")
    source = "KAFKA (connection db, topic 'py.*')"
    kind = "APPEND (unique_key id, time_column ts, watermark '1 minute')"
    project.write(
        "models/m.py",
        f"import silt\n@silt.model('t.m', source={source!r}, kind={kind!r})\n"
        "def m(context):\n    return context.source.rows()\n",
    )
    for events in [[(fast, 1, "45"), (slow, 2, "02")], [(slow, 3, "03")]]:
        for topic, key, minute in events:
            topic.send({"id": key, "ts": f"2024-01-15 10:{minute}:00"})
        project.silt("run", "--now", "2024-01-15 11:00:00")
    assert project.rows("SELECT id FROM t.m ORDER BY 1") == [["1"], ["2"], ["3"]]


def test_offsets_to_start_from_are_given_by_topic(project, kafka):
    for name, numbers in [("from.a", (1, 2)), ("from.b", (3, 4))]:
        kafka.new_topic(name=name).send(*({"id": number} for number in numbers))
    read(project, """'from.*', starting_offsets '{"0": 1}'""")
    assert "by topic and partition" in project.silt("run", code=2).stderr
    read(project, "'from.(a|b)'")
    assert "no regular expression" in project.silt("run", code=2).stderr
    read(project, """'from.*', starting_offsets '{"from.b": {"0": 1}}', max_messages_per_batch 1""")
    assert ids(project) == [1, 2, 4]


def test_the_watermark_follows_the_partitions_of_each_topic(project, kafka):
    fast, slow = kafka.new_topic(name="time.fast"), kafka.new_topic(name="time.slow")
    kind = "WINDOWED (time_column ts, size '10 minutes', watermark '1 minute')"
    query = "minute(window_start) AS start, count(_metadata.topic) AS events"

    def step(topics, *events):
        for topic, minute in events:
            topic.send({"ts": f"2024-01-15 10:{minute}:00"})
        read(project, topics, kind, query)
        project.silt("run", "--now", "2024-01-15 11:00:00")
        return project.rows("FROM t.m ORDER BY 1")

    assert step("'time.fast'", (fast, "01")) == []
    assert step("'time.*'", (fast, "45"), (slow, "02")) == []
    assert step("'time.*'", (slow, "03"), (slow, "12")) == [["0", "3"]]
