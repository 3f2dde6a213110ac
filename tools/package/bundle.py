"""Gathers the Python package, the program and their libraries into one folder that can be moved."""

import shutil
import subprocess
from pathlib import Path

from tools.package import elf

OLDEST_GLIBC = (2, 28)
GLIBC = ("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libresolv.", "libutil.", "ld-linux")
# What the program opens by name, on first use.
LOADED_LATER = [
    "libarchive.so.13",
    "libcurl.so.4",
    "libexpat.so.1",
    "libmariadb.so.3",
    "libpq.so.5",
    "librdkafka.so.1",
    "libsilt_azure.so",
    "libsilt_protobuf.so",
    "libsilt_s3.so",
    "libsqlite3.so.0",
]
MYSQL_PLUGINS = [
    "caching_sha2_password",
    "client_ed25519",
    "mysql_clear_password",
    "sha256_password",
]


class Bundle:
    def __init__(self, build: Path, environment: Path, package: Path) -> None:
        self.build = build
        self.environment = environment
        self.package = package
        self.native = package / "_native"
        self.origins: set[Path] = set()

    def gather(self) -> None:
        built = self.build / "python/silt"
        shutil.copytree(
            built,
            self.package,
            ignore=shutil.ignore_patterns("*.so", "__pycache__"),
            ignore_dangling_symlinks=True,
        )
        # dbt finds its adapters in a namespace package of its own.
        shutil.copytree(
            built.with_name("dbt"),
            self.package.with_name("dbt"),
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        for module in built.glob("*.so"):
            self.add(module, self.package / module.name, "$ORIGIN/_native")
        self.add(self.build / "silt", self.native / "silt", "$ORIGIN")
        for name in LOADED_LATER:
            self.add_library(name)
        for name in MYSQL_PLUGINS:
            plugin = self.environment / f"lib/mariadb/plugin/{name}.so"
            self.add(plugin, self.native / "plugin" / plugin.name, "$ORIGIN/..")

    def add_library(self, name: str) -> str:
        """Returns its new name, by which no other build of it in the process is taken for it."""
        target = self.native / f"silt-{name}"
        if not target.exists():
            folders = [self.build, self.environment / "lib", self.environment / "lib/mariadb"]
            origin = next(folder / name for folder in folders if (folder / name).exists())
            self.add(origin, target, "$ORIGIN", "--set-soname", target.name)
        return target.name

    def add(self, origin: Path, target: Path, search_path: str, *edits: str) -> None:
        self.origins.add(origin.resolve())
        target.parent.mkdir(parents=True, exist_ok=True)
        (strip,) = self.environment.glob("bin/*-conda-linux-gnu-strip")
        subprocess.run([strip, "--strip-unneeded", "-o", target, origin], check=True)
        elf.patchelf("--remove-rpath", target)
        data = bytearray(elf.forget_prefix(target.read_bytes(), self.environment))
        if elf.newest_glibc(bytes(data)) > OLDEST_GLIBC:
            raise SystemExit(f"{origin} needs a glibc newer than {OLDEST_GLIBC}")
        elf.weaken_unique_symbols(data)
        target.write_bytes(data)
        target.chmod(0o755)
        for name in elf.needed(target):
            if not name.startswith(GLIBC):
                edits += ("--replace-needed", name, self.add_library(name))
        if edits:
            elf.patchelf(*edits, target)
        elf.patchelf("--force-rpath", "--set-rpath", search_path, target)
