"""Schemas named in headers, JSON Schema's frame, keys and headers, and the way to the registry."""

import base64
import http.server
import json
import ssl
import threading
import uuid

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from protobuf_types import compile_types, serialize
from servers import PASSWORD

pytestmark = pytest.mark.xdist_group("kafka")

TYPES = 'syntax = "proto3"; message Key { string code = 1; } message Row { int32 id = 1; }'


@pytest.fixture
def gateway(broker, registry):
    """The registry behind TLS and a login. It lacks GUIDs, so here each id is its own GUID."""
    logins = {"Basic " + base64.b64encode(f"silt:{PASSWORD}".encode()).decode(), "Bearer t0ken"}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start, _, guid = self.path[1:].partition("/guids/")
            path = f"{start}/ids/{uuid.UUID(guid).int}" if guid else start
            is_known = self.headers["Authorization"] in logins
            self.send_response(200 if is_known else 401)
            body = json.dumps(registry.request(path) if is_known else {}).encode()
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(broker.certificate, broker.key)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield {
            "url": f"https://127.0.0.1:{server.server_port}",
            "ssl_ca_location": str(broker.certificate),
        }
        server.shutdown()


def connect(project, kafka, schemas):
    project.write("silt.yaml", json.dumps({"connections": {"db": kafka.url, "schemas": schemas}}))


def load(project, source, columns):
    model = f"MODEL (name t.m, source {source}, kind APPEND); SELECT {columns} FROM @source;"
    project.write("models/m.sql", model)
    project.silt("run")
    return project.rows("FROM t.m ORDER BY 1")


def test_the_registry_behind_tls_and_a_login(project, kafka, registry, gateway):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source("format avro, schema_registry schemas"), "APPEND")
    value = b"\0" + registry.register(f"{topic.name}-value", "long").to_bytes(4) + b"\2"
    login = {"user": "silt", "password": PASSWORD}
    for credentials in [login, {"token": "t0ken"}]:
        topic.send(value)
        connect(project, kafka, gateway | credentials)
        project.silt("run")
    assert project.rows("SELECT value FROM t.m") == [["1"], ["1"]]

    topic.send(value)
    for schemas, cause in [
        (gateway | login | {"password": "wrong-s3cret"}, "status 401"),
        (login | {"url": gateway["url"]}, "certificate"),
    ]:
        connect(project, kafka, schemas)
        error = project.silt("run", code=1).stderr
        assert cause in error and "s3cret" not in error and PASSWORD not in error


def test_a_header_names_the_schema_of_a_key_or_a_value(project, kafka, registry, gateway):
    topic = kafka.new_topic()
    connect(project, kafka, gateway | {"token": "t0ken"})
    # Avro's zero is a zero byte, as a frame's first is.
    key_id = registry.register(f"{topic.name}-key", "long")
    row = compile_types(TYPES)("Row")
    framed = serialize(registry, topic.name, row(id=1))
    topic.send(framed, key=b"\0" + key_id.to_bytes(4) + b"\x0e")

    headers = []
    for part, name in [
        (MessageField.KEY, SchemaId("AVRO", guid=str(uuid.UUID(int=key_id)))),
        (
            MessageField.VALUE,
            SchemaId("PROTOBUF", None, str(uuid.UUID(int=int.from_bytes(framed[1:5]))), [1]),
        ),
    ]:
        header_schema_id_serializer(b"", SerializationContext(topic.name, part, headers), name)
    topic.send(row(id=2).SerializeToString(), key=b"\0", headers=headers)
    topic.send(b"", headers={"__value_schema_id": framed[:7]})
    topic.send(framed, key=b"plain")
    topic.send(b"\x08\4", headers={"__value_schema_id": b"\1short"})

    options = "format protobuf, key_format avro, schema_registry schemas, on_error quarantine"
    rows = load(project, topic.source(options), "id, _metadata.key")
    assert rows == [["0", ""], ["1", "7"], ["2", "0"]]
    key, value = project.rows("SELECT reason FROM t.m__quarantine ORDER BY line")
    assert 'its key "plain"' in key[0] and "__value_schema_id" in value[0]


def test_json_schema_frames_keys_and_headers(project, kafka, registry):
    topic = kafka.new_topic()
    serializer = JSONSerializer(
        json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "title": "Row"}),
        SchemaRegistryClient({"url": registry.url}),
        conf={"subject.name.strategy.type": "TOPIC"},
    )
    value = serializer({"id": 1}, SerializationContext(topic.name, MessageField.VALUE))
    assert value[0] == 0
    key = serialize(registry, topic.name, compile_types(TYPES)("Key")(code="a"), MessageField.KEY)
    topic.send(value, key=key, headers=[("trace", b"\xff"), ("trace", b"t1"), ("none", None)])
    topic.send({"id": 2})
    options = f"key_format protobuf, schema_registry '{registry.url}', include_headers true"
    columns = "id, _metadata.key->>'code' AS code, to_json(_metadata.headers)::VARCHAR AS headers"
    columns += ", decode([h.value FOR h IN _metadata.headers IF h.key = 'trace'][-1]) AS trace"
    first, second = load(project, topic.source(options), columns)
    assert (first[:2], first[3], second) == (["1", "a"], "t1", ["2", "", "[]", ""])
    assert [tuple(header.values()) for header in json.loads(first[2])] == [
        ("trace", "\\xFF"),
        ("trace", "t1"),
        ("none", None),
    ]
