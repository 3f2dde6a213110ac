"""Logins, faults, paging and vended credentials, and Glue and Unity Catalog."""

import concurrent.futures
import json
import time
import uuid
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from object_stores import SECRET
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.rest import RestCatalog

from iceberg.peers import front

pytestmark = pytest.mark.xdist_group("iceberg")


def configure(project, iceberg=True, **catalog):
    project.write("silt.yaml", json.dumps({"iceberg": iceberg, "catalogs": {"c": catalog}}))


def load(project, name, number, code=0, more=""):
    project.write(f"landing/{number}.csv", f"id\n{number}\n")
    model = (
        f"MODEL (name {name}, source FILES (path 'landing'), kind APPEND); SELECT id "
        f"{more} FROM @source"
    )
    project.write("models/t.sql", model)
    done = project.silt("run", code=code)
    return done.stdout + done.stderr


def ids(project, name):
    return [int(row[0]) for row in project.rows(f"SELECT id FROM {name} ORDER BY id")]


def assert_nowhere(project, said, *secrets):
    texts = [said.encode()] + [
        p.read_bytes() for p in project.folder.glob("warehouse/**/*") if p.is_file()
    ]
    assert not [secret for secret in secrets for text in texts if secret.encode() in text]


def test_rest_with_oauth_a_prefix_and_faults(project, rest, schema):
    tokens, faults = [], []

    def respond(request):
        if request.path == "/login":
            form = parse_qs(request.body.decode())
            if form["client_secret"] != ["cl1ent secret&"] or form["grant_type"] != [
                "client_credentials"
            ]:
                return (
                    401,
                    {},
                    {
                        "error": "invalid_client",
                        "error_description": f"not {form['client_secret']}",
                    },
                )
            tokens.append(f"t0ken-{len(tokens)}")
            return 200, {}, {"access_token": tokens[-1], "token_type": "bearer", "expires_in": 3600}
        if request.headers["Authorization"] != f"Bearer {tokens[-1]}":
            return (
                401,
                {},
                {"error": {"message": request.headers["Authorization"], "type": "NotAuthorized"}},
            )
        if request.path.startswith("/v1/config"):
            assert request.path.endswith("?warehouse=my%20lake")
            return 200, {}, {"defaults": {"prefix": "no"}, "overrides": {"prefix": "lakes/7"}}
        request.path = request.path.replace("/v1/lakes/7/", "/v1/", 1)
        fault = faults.pop(0) if faults and request.method == "POST" else None
        if fault == "revoke":
            tokens.append("revoked")
            return 401, {}, {}
        if isinstance(fault, int):
            return (
                fault,
                {"retry-after": "0"},
                {"error": {"message": f"not for {tokens[-1]}", "type": "Fault"}},
            )
        reply = request.forward(rest.port)
        return None if fault == "lose reply" else reply

    name = f"{schema}.nested.t"
    with front(respond) as server:
        login = {
            "client_id": "me",
            "client_secret": "${SECRET}",
            "token_uri": server.uri + "/login",
        }
        configure(project, type="iceberg_rest", uri=server.uri, warehouse="my lake", **login)
        project.environment["SECRET"] = "wr0ng-secret"
        said = load(project, name, 1, code=1)
        assert "cannot get a token in the catalog c" in said
        project.environment["SECRET"] = "cl1ent secret&"
        for number, fault in enumerate([None, "lose reply", "revoke", 429, 503, 409], 2):
            faults[:] = [fault]
            assert "warning" not in load(project, name, number).lower()
            assert not faults
        faults[:] = [403] * 9
        said += load(project, name, 8, code=1)
        assert "403" in said
        faults.clear()
        project.silt("run")
        table = RestCatalog("rest", uri=rest.uri).load_table(name)
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == list(range(1, 9))
        # None of that has made the entry anew, which would lose its grants.
        assert sum(request.path.endswith("/register") for request in server.requests) == 1
        server.requests.clear()
        project.silt("run")
        assert not server.requests
    assert_nowhere(project, said, "wr0ng-secret", "cl1ent secret", "t0ken-")


def test_rest_with_sigv4_and_pages(project, rest, schema):
    credentials = Credentials("key", "s1gning-secret", "s3ssion-token")

    def respond(request):
        authorization = request.headers["Authorization"]
        names = authorization.split("SignedHeaders=")[1].split(",")[0].split(";")
        url = f"http://{request.headers['Host']}{request.path}"
        signed = AWSRequest(
            request.method, url, {name: request.headers[name] for name in names}, request.body
        )
        signed.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = SigV4Auth(credentials, "s3tables", "eu-west-1")
        text = signer.string_to_sign(signed, signer.canonical_request(signed))
        if (
            not authorization.endswith(signer.signature(text, signed))
            or "x-amz-security-token" not in names
        ):
            return 403, {}, {"message": "the signature does not match"}
        if "pageToken" in request.path:
            request.path += "&pageSize=2"
        return request.forward(rest.port)

    project.environment |= {
        "AWS_ACCESS_KEY_ID": credentials.access_key,
        "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
        "AWS_SESSION_TOKEN": credentials.token,
    }
    for number in range(5):
        project.write(
            f"models/{number}.sql",
            f"MODEL (name {schema}.t{number}, kind FULL); SELECT {number} AS id",
        )
    with front(respond) as server:
        arn = "arn:aws:s3tables:eu-west-1:1:bucket/lake"
        configure(
            project,
            type="iceberg_rest",
            uri=server.uri,
            sigv4="s3tables",
            region="eu-west-1",
            warehouse=arn,
        )
        project.silt("run")
        assert project.rows(f"SHOW TABLES IN c.{schema}") == [
            [f"c.{schema}.t{n}"] for n in range(5)
        ]
        assert sum("pageToken" in request.path for request in server.requests) >= 3
        assert ids(project, f"c.{schema}.t3") == [3]
        assert "has no table" in project.silt("sql", f"FROM c.{schema}.absent", code=1).stderr
        assert (
            "only in its warehouse"
            in project.silt("sql", f"CREATE TABLE c.{schema}.new (id INT)", code=1).stderr
        )


def test_vended_credentials_are_used_and_renewed(project, minio, schema):
    bucket = minio.new_bucket()
    without_keys = dict(project.environment)
    bucket.hold(project)
    project.silt("sql", "CREATE TABLE t TBLPROPERTIES (silt.iceberg = true) AS SELECT 7 AS id")
    location = f"{bucket.url}/warehouse/t"

    # The real server here has no access to buckets, and hands out no credentials.
    def respond(request):
        if request.path == "/v1/config":
            return 200, {}, {"defaults": {}, "overrides": {}}
        assert request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        keys = {"s3.access-key-id": "silt", "s3.secret-access-key": SECRET}
        keys["s3.session-token-expires-at-ms"] = str(int(1000 * time.time()))
        wrong = keys | {"s3.secret-access-key": "for other tables"}
        metadata = json.loads(bucket.get("warehouse/t/metadata/v1.metadata.json"))
        credentials = [{"prefix": "s3", "config": wrong}, {"prefix": location, "config": keys}]
        config = {"s3.endpoint": minio.variables()["AWS_ENDPOINT_URL"]}
        return 200, {}, {"metadata": metadata, "config": config, "storage-credentials": credentials}

    project.environment = without_keys | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    with front(respond) as server:
        configure(project, type="iceberg_rest", uri=server.uri, register=False)
        project.mirror("m.copy", "STREAM (table c.a.t)", "APPEND")
        said = project.silt("run").stdout
        assert ids(project, "m.copy") == [7]
    assert_nowhere(project, said, SECRET)


def test_another_table_of_that_name_is_left_alone(project, rest, schema):
    catalog = RestCatalog("rest", uri=rest.uri)
    catalog.create_namespace(schema)
    columns = {
        "type": "struct",
        "fields": [{"id": 1, "name": "x", "type": "int", "required": False}],
    }
    rest.call(f"/v1/namespaces/{schema}/tables", {"name": "t", "schema": columns})
    configure(project, type="iceberg_rest", uri=rest.uri)
    assert "has another table named" in load(project, f"{schema}.t", 1, code=1)
    project.silt("drop", f"{schema}.t", "--yes")
    assert catalog.load_table(f"{schema}.t").schema().column_names == ["x"]


def test_glue(project, moto, schema):
    project.environment |= moto.variables()
    keys = {
        "aws_access_key_id": "silt",
        "aws_secret_access_key": "none",
        "region_name": "us-east-1",
    }
    glue = boto3.client("glue", endpoint_url=moto.uri, **keys)
    faults = []

    # moto knows no races and no pages.
    def respond(request):
        action = request.headers["X-Amz-Target"].removeprefix("AWSGlue.")
        if action == "UpdateTable" and faults:
            assert "VersionId" in json.loads(request.body)
            return 400, {}, {"__type": faults.pop(), "Message": "try again"}
        status, headers, body = request.forward(moto.port)
        if action == "GetTables":
            tables, at = (
                json.loads(body)["TableList"],
                int(json.loads(request.body).get("NextToken", 0)),
            )
            body = {
                "TableList": tables[at : at + 1],
                "NextToken": str(at + 1) if tables[at + 1 :] else None,
            }
        return status, headers, body

    name = f"{schema}.t"
    with front(respond) as server:
        configure(project, iceberg=False, type="glue", uri=server.uri)
        load(project, name, 1)
        entry = glue.get_table(DatabaseName=schema, Name="t")["Table"]
        assert entry["Parameters"]["table_type"] == "DELTA"
        assert ids(project, f"c.{name}") == [1]
        configure(project, type="glue", uri=server.uri)
        faults[:] = ["ConcurrentModificationException", "ThrottlingException"]
        assert "warning" not in load(project, name, 2, more=", [1.5] AS more").lower()
        assert not faults
        entry = glue.get_table(DatabaseName=schema, Name="t")["Table"]
        assert entry["StorageDescriptor"]["Columns"][1] == {
            "Name": "more",
            "Type": "array<decimal(2,1)>",
        }
        rows = GlueCatalog("glue", client=glue).load_table(name).scan().to_arrow()
        assert sorted(rows["id"].to_pylist()) == ids(project, f"c.{name}") == [1, 2]
        glue.create_table(DatabaseName=schema, TableInput={"Name": "csv"})
        assert project.rows(f"SHOW TABLES IN c.{schema}") == [[f"c.{schema}.csv"], [f"c.{name}"]]
        assert (
            "no Iceberg or Delta table"
            in project.silt("sql", f"FROM c.{schema}.csv", code=1).stderr
        )
        assert "entry in the catalog c" in project.silt("drop", name, "--yes").stdout
        assert [table["Name"] for table in glue.get_tables(DatabaseName=schema)["TableList"]] == [
            "csv"
        ]


def test_unity_has_the_tables_of_models(project, unity, schema):
    configure(project, iceberg=False, type="unity", uri=unity.uri, catalog="uc")
    name = f"{schema}.t"
    load(project, name, 1)
    first = unity.call(f"{unity.API}/tables/uc.{name}")
    assert (first["table_type"], first["data_source_format"]) == ("EXTERNAL", "DELTA")
    assert "warning" not in load(project, name, 2, more=", {a: [1.5]} AS more").lower()
    entry = unity.call(f"{unity.API}/tables/uc.{name}")
    assert entry["table_id"] == first["table_id"]
    assert [column["name"] for column in entry["columns"]] == ["id", "more"]
    assert ids(project, f"c.{name}") == [1, 2]
    assert project.rows(f"SHOW TABLES IN c.{schema}") == [[f"c.{name}"]]
    project.silt("drop", name, "--yes")
    assert project.rows(f"SHOW TABLES IN c.{schema}") == []
    configure(project, type="unity", uri=unity.uri, catalog="misspelt")
    assert "misspelt" in load(project, name, 3, code=1)


def create_managed(unity, schema):
    """As the specification has it. Returns the table's path in the API, and its folder."""
    unity.call(f"{unity.API}/schemas", {"name": schema, "catalog_name": "uc"})
    api = f"{unity.API}/delta/v1/catalogs/uc/schemas/{schema}"
    staged = unity.call(f"{api}/staging-tables", {"name": "t"})
    protocol, now = staged["required-protocol"], int(1000 * time.time())
    protocol["writer-features"] = sorted({*protocol["writer-features"], "domainMetadata"})
    properties = {key: value for key, value in staged["required-properties"].items() if value}
    field = {"name": "id", "type": "long", "nullable": True, "metadata": {}}
    if properties.get("delta.columnMapping.mode"):
        field["metadata"] = {
            "delta.columnMapping.id": 1,
            "delta.columnMapping.physicalName": "col-1",
        }
        properties["delta.columnMapping.maxColumnId"] = "1"
    columns = {"type": "struct", "fields": [field]}
    names = ["min-reader-version", "min-writer-version", "reader-features", "writer-features"]
    keys = ["minReaderVersion", "minWriterVersion", "readerFeatures", "writerFeatures"]
    metadata = {"id": str(uuid.uuid4()), "format": {"provider": "parquet", "options": {}}}
    metadata |= {
        "schemaString": json.dumps(columns),
        "partitionColumns": [],
        "configuration": properties,
    }
    actions = [
        {"commitInfo": {"inCommitTimestamp": now, "txnId": str(uuid.uuid4())}},
        {"protocol": {key: protocol[name] for key, name in zip(keys, names, strict=True)}},
        {"metaData": metadata},
    ]
    folder = Path(urlsplit(staged["location"]).path)
    (folder / "_delta_log").mkdir(parents=True, exist_ok=True)
    (folder / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    table = {
        "name": "t",
        "location": staged["location"],
        "table-type": "MANAGED",
        "columns": columns,
    }
    table |= {"protocol": protocol, "properties": properties, "last-commit-timestamp-ms": now}
    unity.call(f"{api}/tables", table)
    return f"{api}/tables/t", folder


def test_unity_decides_on_the_commits_of_a_managed_table(project, unity, schema):
    path, folder = create_managed(unity, schema)
    name = f"c.{schema}.t"
    faults = []

    def respond(request):
        if faults == ["no report"] and b"backfilled" in request.body:
            return 403, {}, {}
        fault = (
            faults.pop()
            if faults not in ([], ["no report"]) and b"add-commit" in request.body
            else None
        )
        reply = None if fault == "lose request" else request.forward(unity.port)
        return None if fault else reply

    with front(respond) as server:
        configure(
            project, iceberg=False, type="unity", uri=server.uri, catalog="uc", register=False
        )
        for number, fault in enumerate(["lose reply", "lose request", "no report"]):
            faults[:] = [fault]
            project.silt("sql", f"INSERT INTO {name} VALUES ({number})")
        faults.clear()
        # Only the catalog knows of the newest commit, and a file beyond that counts for nothing.
        (folder / f"_delta_log/{3:020}.json").rename(folder / f"_delta_log/{4:020}.json")
        assert ids(project, name) == [0, 1, 2]
        assert project.rows(f"SELECT max(version) FROM (DESCRIBE HISTORY {name})") == [["3"]]
        (folder / f"_delta_log/{4:020}.json").unlink()
        project.mirror(
            "m.copy", f"CHANGES (table {name})", "APPLY_CHANGES (keys id, sequence_by _sequence)"
        )
        project.silt("run")

        scripts = [
            ";".join(f"INSERT INTO {name} VALUES ({n + i})" for i in range(5)) for n in (10, 20)
        ]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda script: project.silt("sql", script), scripts))
        changes = [
            "ADD COLUMN note STRING",
            "SET TBLPROPERTIES (delta.enableRowTracking = true)",
            "CLUSTER BY (id)",
        ]
        project.silt("sql", ";".join(f"ALTER TABLE {name} {change}" for change in changes))
        assert not project.silt(
            "sql", f"UPDATE {name} SET note = 'x' WHERE id = 1; DELETE FROM {name} WHERE id = 0"
        ).stderr
        project.silt("run")
        assert (
            ids(project, name) == ids(project, "m.copy") == [1, 2, *range(10, 15), *range(20, 25)]
        )
        table = unity.call(path)
        assert (
            table["latest-table-version"]
            == 18
            == len(list(folder.glob("_delta_log/*[0-9].json"))) - 1
        )
        assert [field["name"] for field in table["metadata"]["columns"]["fields"]] == ["id", "note"]
        assert table["metadata"]["properties"]["delta.feature.rowTracking"] == "supported"
        assert list(folder.glob("_delta_log/*.checkpoint.*"))
        for statement in (f"OPTIMIZE {name}", f"VACUUM {name}"):
            assert "a catalog manages" in project.silt("sql", statement, code=1).stderr
        assert (
            "only its catalog knows" in project.silt("sql", f"FROM delta.`{folder}`", code=1).stderr
        )
