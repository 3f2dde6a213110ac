"""What packaging needs to know of, and change in, 64-bit ELF files."""

import re
import struct
import subprocess
from pathlib import Path

DYNAMIC_SYMBOLS = 11
WEAK, UNIQUE = 2, 10


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *arguments], text=True)


def needed(path: Path) -> list[str]:
    return patchelf("--print-needed", path).split()


def newest_glibc(data: bytes) -> tuple[int, ...]:
    versions = re.findall(rb"\0GLIBC_(\d+)\.(\d+)", data)
    return max((tuple(map(int, version)) for version in versions), default=(0,))


def weaken_unique_symbols(data: bytearray) -> None:
    """The loader shares a unique symbol across the whole process. Two builds of libstdc++ or of
    DuckDB, as Python's other packages bring, would then share half of their state."""
    (table,) = struct.unpack_from("<Q", data, 0x28)
    entry_size, count = struct.unpack_from("<HH", data, 0x3A)
    for header in range(table, table + entry_size * count, entry_size):
        kind, start, size, step = struct.unpack_from("<4xI16xQQ16xQ", data, header)
        if kind == DYNAMIC_SYMBOLS:
            for info in range(start + 4, start + size, step):
                if data[info] >> 4 == UNIQUE:
                    data[info] = WEAK << 4 | data[info] & 15


def forget_prefix(data: bytes, prefix: Path) -> bytes:
    """Points the paths that conda wrote into a library at the system's own places."""
    old = bytes(prefix)

    def rewrite(match: re.Match[bytes]) -> bytes:
        text = match[0].replace(old + b"/ssl", b"/etc/ssl").replace(old + b"/etc", b"/etc")
        return text.replace(old, b"/usr").ljust(len(match[0]), b"\0")

    return re.sub(re.escape(old) + rb"[^\0]*", rewrite, data)
