"""Protobuf's message classes from their text, and Confluent's serializer for them."""

import subprocess
import tempfile
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2, money_pb2
from stream_servers import STATE


def compile_types(text, **imported):
    """Returns a function from a message's name to its class. `imported` are further files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in {"main": text, **imported}.items():
            (folder / f"{file}.proto").write_text(content)
        known = descriptor_pb2.FileDescriptorSet()
        for module in (descriptor_pb2, meta_pb2, decimal_pb2, date_pb2, money_pb2):
            module.DESCRIPTOR.CopyToProto(known.file.add())
        (folder / "known").write_bytes(known.SerializeToString())
        options = ["-I.", "--descriptor_set_in=known", "--include_imports", "-oall", "main.proto"]
        subprocess.run([STATE / "env/bin/protoc", *options], cwd=folder, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString((folder / "all").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in files.file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def serialize(registry, topic, message, part=MessageField.VALUE):
    """Registers the message's schema, with those that it imports, and frames the message."""
    client = SchemaRegistryClient({"url": registry.url})
    serializer = ProtobufSerializer(type(message), client, {"subject.name.strategy.type": "TOPIC"})
    return serializer(message, SerializationContext(topic, part))
