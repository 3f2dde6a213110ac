"""Looks for a value in every file of a folder, as an auditor would."""

import zlib

import pyarrow.parquet as pq


def inflated(content):
    """The blocks of an Avro file, each of which follows the file's marker and two numbers."""
    blocks = []
    for block in content.split(content[-16:])[1:-1]:
        start = [i for i, byte in enumerate(block[:20]) if byte < 0x80][1] + 1
        is_deflated = b"deflate" in content
        blocks.append(zlib.decompress(block[start:], -15) if is_deflated else block)
    return b"".join(blocks)


def holds(path, text):
    content = path.read_bytes()
    if content.startswith(b"Obj\1"):
        content += inflated(content)
    elif content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        content += str(pq.ParquetFile(path).read().to_pydict()).encode()
    return text.encode() in content


def traces(folder, text):
    """The paths below the folder that have the text in their name or their content."""
    return sorted(
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if text in path.name or (path.is_file() and holds(path, text))
    )
