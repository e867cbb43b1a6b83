"""A throw-away PostgreSQL server on loopback.

python -m tests.postgres COMMAND…   runs the command with EVALSITE_TEST_DATABASE_URL set
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path


class Postgres:
    def __init__(self, *, durable=False):
        # The server refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="evalsite-postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._options = f"-p {port} -h 127.0.0.1 -k {self._folder} -c fsync={durable}"
        self.url = f"postgres://postgres@127.0.0.1:{port}/postgres"

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-o", self._options, "-l", self._folder / "log")

    def crash(self):
        """Stop with no checkpoint and no goodbye to clients."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def _run(self, program, *arguments):
        debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        command = [debian[-1] if debian else program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd="/", stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    with Postgres() as server:
        env = os.environ | {"EVALSITE_TEST_DATABASE_URL": server.url}
        sys.exit(subprocess.call(sys.argv[1:], env=env))
