"""The real settings, with a data folder and a database of this test process's own."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="monstrum-test-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

# A developer's own DATABASE_URL is never touched: tests read TEST_DATABASE_URL and TEST_REDIS_URL.
os.environ.update(
    MONSTRUM_DATA_DIR=_folder,
    MONSTRUM_PUBLIC_URL="",
    MONSTRUM_RETRY_SECONDS="0.02",
    DATABASE_URL=os.environ.get("TEST_DATABASE_URL", ""),
    REDIS_URL=os.environ.get("TEST_REDIS_URL", ""),
    DJANGO_ALLOW_ASYNC_UNSAFE="",
)

from monstrum.settings import *  # noqa: E402, F403
from monstrum.settings import CHANNEL_LAYERS, DATABASES, REDIS_URL  # noqa: E402

if os.environ["DATABASE_URL"]:
    DATABASES["default"]["NAME"] = f"monstrum_test_{os.getpid()}"
if REDIS_URL:
    CHANNEL_LAYERS["default"]["CONFIG"]["prefix"] = f"test{os.getpid()}"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# A wake-up goes straight to the event loop. Tests with real processes cover the worker and beat.
CELERY_TASK_ALWAYS_EAGER = True
CELERY_BROKER_URL = "memory://"
