"""The server's settings in a throw-away home, on PostgreSQL if one is named for the tests."""

import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="evalsite-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ["EVALSITE_HOME"] = _home
os.environ["EVALSITE_PROMETHEUS_PORT"] = "0"
os.environ["EVALSITE_DATABASE_URL"] = os.environ.get("EVALSITE_TEST_DATABASE_URL", "")

from evalsite.settings.server import *  # noqa: E402, F403
from evalsite.settings.server import DATABASES  # noqa: E402

_database = DATABASES["default"]
if "sqlite" in _database["ENGINE"]:
    _database["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
else:
    _database["CONN_MAX_AGE"] = 0

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each test client would first list every static file.
WHITENOISE_AUTOREFRESH = True
