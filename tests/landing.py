"""Makes files, and loads them with a model t.m."""

import io

import fastavro


def load(project, files, options="", code=0):
    model = f"MODEL (name t.m, source FILES (path 'in'{options}), kind APPEND); FROM @source"
    project.write("models/m.sql", model)
    for name, content in files.items():
        project.write(f"in/{name}", content)
    return project.silt("run", code=code)


def avro(fields, records, codec="null"):
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": name, "type": kind} for name, kind in fields.items()],
    }
    buffer = io.BytesIO()
    fastavro.writer(buffer, schema, records, codec=codec, sync_interval=1000)
    return buffer.getvalue()
