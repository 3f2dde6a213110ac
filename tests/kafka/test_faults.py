"""Every message lands once, whatever dies meanwhile."""

import random
import threading
import time

import pytest
from harness import wait_for

pytestmark = pytest.mark.xdist_group("kafka")
COUNTS = "SELECT count(*), count(DISTINCT id) FROM t.m"


class Writer(threading.Thread):
    """Sends numbers until it is told to stop."""

    def __init__(self, topic):
        super().__init__(daemon=True)
        self.topic = topic
        self.count = 0
        self.goes_on = True
        self.start()

    def run(self):
        while self.goes_on:
            self.topic.send(*({"id": self.count + i} for i in range(100)))
            self.count += 100
            time.sleep(0.02)

    def finish(self):
        self.goes_on = False
        self.join()
        return [[str(self.count)] * 2]


def test_silt_is_killed_and_the_broker_restarts(project, kafka):
    topic = kafka.new_topic(3)
    project.mirror("t.m", topic.source("max_messages_per_batch 70"), "APPEND")
    writer = Writer(topic)
    chance = random.Random(1)
    for attempt in range(24):
        running = project.start("run", *["--continuous"] * (attempt % 2))
        time.sleep(chance.uniform(0.05, 0.6))
        if attempt == 12:
            kafka.kill()
            kafka.start()
        running.kill()
        running.wait()
    expected = writer.finish()
    assert int(project.rows(COUNTS)[0][0]) > 0
    project.mirror("t.m", topic.source(), "APPEND")
    project.silt("run")
    assert project.rows(COUNTS) == expected
    assert sum(topic.group_offsets("silt.t.m", 3)) == writer.count


def test_a_continuous_run_outlasts_the_broker(project, kafka):
    topic = kafka.new_topic(2)
    project.mirror("t.m", topic.source(), "APPEND")
    project.mirror("t.files", "FILES (path 'landing')", "APPEND")
    writer = Writer(topic)
    with project.continuously("--poll-interval", "50 milliseconds") as running:
        running.await_line("t.m", " changed")
        kafka.kill()
        running.await_line("t.m", "failed")
        project.write("landing/1.json", '{"id": 1}\n')
        running.await_line("t.files", "1 inserted")
        kafka.start()
        topic.grow(3)
        topic.send({"id": -1}, partition=2)
        total = str(int(writer.finish()[0][0]) + 1)
        wait_for(lambda: project.rows(COUNTS) == [[total, total]], running.output)


def test_a_damaged_message_is_neither_loaded_nor_passed_over(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(), "APPEND")
    topic.send({"id": 1, "name": "first"})
    project.silt("run")
    topic.send({"id": 2, "name": "sound"})
    topic.send({"id": 3, "name": "last"})
    [file] = kafka.folder.glob(f"data/{topic.name}-0/*.log")
    place = file.read_bytes().index(b"sound")

    def put(byte):
        with file.open("r+b") as log:
            log.seek(place)
            log.write(byte)

    put(b"w")
    with project.continuously() as running:
        running.await_line("CRC")
        running.await_line("CRC")
        assert project.rows("SELECT name FROM t.m") == [["first"]]
        put(b"s")
        wait_for(lambda: project.rows(COUNTS) == [["3", "3"]], running.output)
    assert project.rows("SELECT name FROM t.m WHERE id = 2") == [["sound"]]
