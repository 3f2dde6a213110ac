"""A password crosses the wire only as its connection allows."""

import contextlib
import shutil
import socket
import subprocess
import threading

import pytest
from harness import ROOT
from servers import PASSWORD, Mysql, Postgres


@contextlib.contextmanager
def relay(port):
    """Gives a port that leads to this one, and all that clients have sent through it."""
    sent = bytearray()

    def pump(source, target, record):
        with contextlib.suppress(OSError):
            while block := source.recv(65536):
                record.extend(block)
                target.sendall(block)
            target.shutdown(socket.SHUT_WR)

    def serve(client):
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            back = threading.Thread(target=pump, args=[server, client, bytearray()])
            back.start()
            pump(client, server, sent)
            back.join()

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], sent
        listener.shutdown(socket.SHUT_RDWR)


def make_certificate(folder, name):
    """It is signed by itself, for 127.0.0.1 alone."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    options = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    )
    command = [ROOT / ".dev/env/bin/openssl", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    shutil.chown(key, folder.stat().st_uid)
    return certificate, key


def attempt(project, server, parameters, host="127.0.0.1"):
    """Returns the error if the run fails, and what was sent."""
    project.mirror("m.t", "TABLE (connection db, query 'SELECT 1 AS in_the_clear')", "FULL")
    with relay(server.port) as (port, sent):
        url = server.admin.url.replace(f"127.0.0.1:{server.port}", f"{host}:{port}")
        project.connect(f"{url}?{parameters}")
        done = project.silt("run", code=None)
    assert PASSWORD.encode() not in sent
    return done.stderr if done.returncode else None, bytes(sent)


def test_mysql_without_tls(project, tmp_path):
    certificate, _ = make_certificate(tmp_path, "any")
    with Mysql("tls-version=") as server:
        for parameters in ["ssl_mode=required", "ssl_mode=VERIFY_CA", f"ssl_ca={certificate}"]:
            error, sent = attempt(project, server, parameters)
            assert "offers no TLS" in error and sent == b""
        for parameters in ["ssl_mode=preferred", "ssl_mode=disabled"]:
            # The server forgets who has logged in, and asks for the password itself.
            server.admin.sql("FLUSH PRIVILEGES")
            assert attempt(project, server, parameters)[0] is None


def test_mysql_checks_the_certificate_as_asked(project, tmp_path):
    server = Mysql()
    certificate, key = make_certificate(server.folder, "server")
    other, _ = make_certificate(tmp_path, "other")
    server.settings = [f"ssl-cert={certificate}", f"ssl-key={key}"]
    with server:
        for parameters, host, passes in [
            ("ssl_mode=preferred", "localhost", True),
            ("ssl_mode=required", "localhost", True),
            (f"ssl_mode=verify_ca&ssl_ca={certificate}", "localhost", True),
            (f"ssl_mode=verify_identity&ssl_ca={certificate}", "127.0.0.1", True),
            (f"ssl_mode=verify_identity&ssl_ca={certificate}", "localhost", False),
            ("ssl_mode=verify_identity", "127.0.0.1", False),
            (f"ssl_mode=required&ssl_ca={other}", "127.0.0.1", False),
            (f"ssl_ca={other}", "127.0.0.1", False),
        ]:
            error, sent = attempt(project, server, parameters, host)
            assert error is None if passes else "certificate is refused" in error, parameters
            assert b"in_the_clear" not in sent
        assert b"in_the_clear" in attempt(project, server, "ssl_mode=disabled")[1]


def test_postgres_checks_the_certificate_as_asked(project, tmp_path, postgres):
    other, _ = make_certificate(tmp_path, "other")
    for parameters in ["sslmode=require", f"sslrootcert={other}"]:
        error, sent = attempt(project, postgres, parameters)
        assert "SSL" in error and b"silt" not in sent
    server = Postgres()
    certificate, key = make_certificate(server.folder, "server")
    server.settings = ["ssl=on", f"ssl_cert_file={certificate}", f"ssl_key_file={key}"]
    with server:
        assert attempt(project, server, f"sslrootcert={certificate}")[0] is None
        error, sent = attempt(project, server, f"sslrootcert={other}")
        assert "certificate" in error and b"silt" not in sent


@pytest.mark.parametrize(
    ("connections", "options", "advice"),
    [
        (
            "db: 'kafka://{}?ssl_ca_location=ca.pem&security_protocol=sasl_plaintext'",
            "",
            "sasl_ssl",
        ),
        (
            "db: 'kafka://{0}', registry: 'http://a:b@{0}?ssl_ca_location=ca.pem'",
            ", format avro, schema_registry registry",
            "https://",
        ),
    ],
)
def test_tls_settings_without_tls_are_refused(project, postgres, connections, options, advice):
    with relay(postgres.port) as (port, sent):
        connections = connections.format(f"127.0.0.1:{port}")
        project.write("silt.yaml", f"warehouse: warehouse\nconnections: {{{connections}}}")
        project.mirror("m.t", f"KAFKA (connection db, topic t{options})", "APPEND")
        assert advice in project.silt("run", code=2).stderr
    assert b"Authorization" not in sent
