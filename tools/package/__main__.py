"""Writes the wheel and the archive to dist/."""

import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.package import wheel
from tools.package.bundle import Bundle
from tools.package.notices import notices

ROOT = wheel.ROOT


def write_archive(path: Path, folder: Path) -> None:
    def disown(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        return entry

    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(folder, folder.name, filter=disown)


def main() -> None:
    environment = Path(sys.prefix).resolve()
    folder = ROOT / f"build/package/silt-{wheel.VERSION}"
    package = folder / "python/silt"
    dist = ROOT / "dist"
    for old in (folder.parent, dist):
        shutil.rmtree(old, ignore_errors=True)
    dist.mkdir()

    bundle = Bundle(ROOT / "build", environment, package)
    bundle.gather()
    (folder / "bin").mkdir()
    (folder / "bin/silt").symlink_to("../python/silt/_native/silt")
    shutil.copytree(ROOT / "docs", folder / "docs")
    for name in ("README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    licences = [folder / "LICENSE", folder / "THIRD-PARTY-NOTICES"]
    licences[1].write_text(notices(environment, bundle.origins))

    with ThreadPoolExecutor() as pool:
        archived = pool.submit(write_archive, dist / f"{folder.name}-linux-x86_64.tar.gz", folder)
        wheel.write(dist / wheel.NAME, package.parent, licences)
        archived.result()
    for path in sorted(dist.iterdir()):
        print(f"{path.relative_to(ROOT)}  {path.stat().st_size / 1e6:.0f} MB")


main()
