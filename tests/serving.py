"""silt serve, on a free port."""

import contextlib
import re
import urllib.error
import urllib.request

from harness import wait_for


def url_in(output):
    return wait_for(lambda: re.search(r"http://\S+/", output()), output)[0]


@contextlib.contextmanager
def serving(project, *arguments):
    """Yields its URL."""
    process = project.start("serve", "--port", "0", *arguments)
    try:
        yield url_in((project.folder / "output").read_text)
        process.terminate()
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()


def get(url, method="GET", **headers):
    """The status and the text."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, None, headers, method=method)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
