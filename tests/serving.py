"""silt serve, on a free port."""

import contextlib
import re
import urllib.error
import urllib.request

from harness import wait_for


def url_in(output):
    return wait_for(lambda: re.search(r"http://\S+/", output()), output)[0]


@contextlib.contextmanager
def server(project, *arguments):
    """Yields its process and its URL."""
    process = project.start("serve", "--port", "0", *arguments)
    try:
        yield process, url_in((project.folder / "output").read_text)
        process.terminate()
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def serving(project, *arguments):
    """Yields its URL."""
    with server(project, *arguments) as (_, url):
        yield url


def get(url, method="GET", **headers):
    """The status and the text."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, None, headers, method=method)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
