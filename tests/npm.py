"""Packages that tests take from npm. They are installed on first use, outside version control."""

import subprocess
from pathlib import Path

from filelock import FileLock

FOLDER = Path(__file__).parent.parent / ".tools" / "npm"
QUIET = ["--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]


def npm_package(name, version):
    """The folder of this exact version of a package."""
    prefix = FOLDER / f"{name}-{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix / "lock"):
        if not (prefix / "installed").exists():
            command = ["npm", "install", "--prefix", prefix, *QUIET, f"{name}@{version}"]
            subprocess.run(command, check=True, timeout=240)
            (prefix / "installed").touch()
    return prefix / "node_modules" / name
