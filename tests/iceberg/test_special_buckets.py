"""Buckets with rules of their own, which a front enforces as their vendors document them."""

import base64
import hashlib
import hmac
import itertools
import re
import threading
import uuid
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest

from iceberg.peers import front

pytestmark = pytest.mark.xdist_group("iceberg")

MODEL = """MODEL (name t.a,
  source FILES (path '{}/landing', clean_source delete, retention '0 seconds'),
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id)); FROM @source"""


def refusal(status, code, message="", headers=None):
    return (
        status,
        headers or {},
        f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode(),
    )


@pytest.fixture
def s3(project, moto):
    project.environment |= moto.variables()
    keys = {
        "aws_access_key_id": "silt",
        "aws_secret_access_key": "none",
        "region_name": "us-east-1",
    }
    return boto3.client("s3", endpoint_url=moto.uri, **keys)


def new_bucket(s3):
    name = f"b{uuid.uuid4().hex}"
    s3.create_bucket(Bucket=name)
    return name


def load_some(project, s3, bucket, url, warehouse=None):
    project.write("silt.yaml", f"warehouse: {warehouse or url}/warehouse\niceberg: true\n")
    project.write("models/a.sql", MODEL.format(url))
    for day in range(3):
        s3.put_object(
            Bucket=bucket, Key=f"landing/{day}.csv", Body=f"id,n\n0,{day}\n{day + 1},{day}\n"
        )
        assert not project.silt("run").stderr
    assert s3.list_objects_v2(Bucket=bucket, Prefix="landing/")["KeyCount"] == 0
    project.silt("sql", ";".join(["INSERT INTO t.a (id, n) VALUES (9, 0)"] * 9))
    for table in ("t.a", f"iceberg.`{warehouse or url}/warehouse/t/a`"):
        assert project.rows(f"SELECT count(*), sum(n) FROM {table}") == [["13", "5"]]


def is_signed_for_google(request, secret):
    scope, names, signature = re.fullmatch(
        r"GOOG4-HMAC-SHA256 Credential=key/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)",
        request.headers["Authorization"],
    ).groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    payload = request.headers["x-goog-content-sha256"]
    canonical = "\n".join([request.method, request.path, "", headers, names, payload])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"GOOG4{secret}".encode()
    for part in [
        *scope.split("/"),
        f"GOOG4-HMAC-SHA256\n{request.headers['x-goog-date']}\n{scope}\n{digest}",
    ]:
        key = hmac.digest(key, part.encode(), "sha256")
    return scope.endswith("/auto/storage/goog4_request") and key.hex() == signature


def test_google_has_its_own_condition(project, moto, s3):
    generations, numbers, lock = {}, itertools.count(1), threading.Lock()
    refused = []

    def respond(request):
        vendors = {
            name.lower().split("-")[1] for name in request.headers if name.lower().startswith("x-")
        }
        if {"amz", "goog"} <= vendors:
            return refusal(400, "ExcessHeaderValues")
        if "goog" in vendors:
            if not is_signed_for_google(request, "g00gle-secret"):
                return refusal(403, "SignatureDoesNotMatch")
            scope = (
                "AWS4-HMAC-SHA256 Credential=key/20240101/us-east-1/s3/aws4_request, Signature=0"
            )
            request.headers.replace_header("Authorization", scope)
        del request.headers["If-None-Match"], request.headers["If-Match"]
        with lock:
            wanted = request.headers["x-goog-if-generation-match"]
            if wanted and int(wanted) != generations.get(request.path, 0):
                refused.append(request.path)
                return refusal(412, "PreconditionFailed")
            status, headers, body = request.forward(moto.port)
            if request.method in ("PUT", "DELETE"):
                generations[request.path] = next(numbers) if request.method == "PUT" else 0
            return status, headers | {"x-goog-generation": generations.get(request.path, 0)}, body

    bucket = new_bucket(s3)
    with front(respond) as server:
        project.environment |= {
            "GCS_ENDPOINT_URL": server.uri,
            "GCS_ACCESS_KEY_ID": "key",
            "GCS_SECRET_ACCESS_KEY": "g00gle-secret",
        }
        load_some(project, s3, bucket, f"gs://{bucket}")
        # An expired lease is taken over by its generation.
        key = "warehouse/_silt/locks/t.a"
        s3.put_object(
            Bucket=bucket, Key=key, Body='{"machine": "another", "process": 1, "expires_at": 1}'
        )
        generations[f"/{bucket}/{key}"] = next(numbers)
        s3.put_object(Bucket=bucket, Key="landing/more.csv", Body="id,n\n7,7\n")
        project.silt("run")
    assert f"/{bucket}/{key}" in refused
    assert generations[f"/{bucket}/{key}"] == 0


def test_a_directory_bucket_lists_whole_folders_in_no_order(project, moto, s3):
    bucket = new_bucket(s3)
    name = f"{bucket}--use1-az4--x-s3"

    def respond(request):
        query = parse_qs(urlsplit(request.path).query, keep_blank_values=True)
        if "session" in query:
            parts = "<SessionToken>t</SessionToken><SecretAccessKey>s</SecretAccessKey>"
            parts += "<AccessKeyId>k</AccessKeyId>"
            text = (
                f"<Credentials>{parts}<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
            )
            return 200, {}, f"<CreateSessionResult>{text}</CreateSessionResult>".encode()
        prefix = query.get("prefix", [""])[0]
        if "start-after" in query or (prefix and not prefix.endswith("/")):
            return refusal(400, "InvalidRequest", "directory buckets cannot list like that")
        request.path = request.path.replace(name, bucket)
        request.headers.replace_header(
            "Authorization", request.headers["Authorization"].replace("s3express", "s3")
        )
        status, headers, body = request.forward(moto.port)
        objects = (
            re.findall(rb"<Contents>.*?</Contents>", body, re.DOTALL)
            if "list-type" in query
            else []
        )
        return (
            status,
            headers,
            re.sub(rb"<Contents>.*?</Contents>", lambda _: objects.pop(), body, flags=re.DOTALL)
            if objects
            else body,
        )

    with front(respond) as server:
        project.environment["AWS_ENDPOINT_URL"] = server.uri
        load_some(project, s3, bucket, f"s3://{name}")


def test_object_lock_wants_a_checksum(project, moto, s3):
    def respond(request):
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if request.method == "PUT" and request.headers["Content-MD5"] != digest:
            message = "Content-MD5 OR x-amz-checksum- HTTP header is required"
            return refusal(400, "InvalidRequest", message)
        return request.forward(moto.port)

    bucket = new_bucket(s3)
    with front(respond) as server:
        project.environment["AWS_ENDPOINT_URL"] = server.uri
        load_some(project, s3, bucket, f"s3://{bucket}")
        project.silt("sql", "CREATE TABLE t.large AS SELECT hash(range) AS h FROM range(1500000)")
        assert any("partNumber" in request.path for request in server.requests)


def test_buckets_in_two_regions(project, moto, s3):
    regions = {new_bucket(s3): "us-east-1", new_bucket(s3): "eu-west-1"}

    def respond(request):
        region = regions[urlsplit(request.path).path.split("/")[1]]
        if f"/{region}/s3/" not in request.headers["Authorization"]:
            return refusal(
                301, "PermanentRedirect", "use the other endpoint", {"x-amz-bucket-region": region}
            )
        return request.forward(moto.port)

    near, far = regions
    with front(respond) as server:
        project.environment["AWS_ENDPOINT_URL"] = server.uri
        load_some(project, s3, near, f"s3://{near}", f"s3://{far}")
