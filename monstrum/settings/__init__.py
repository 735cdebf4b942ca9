"""One settings module for both deployments. docs/configuration.md lists the variables."""

import warnings
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs
from django.utils.functional import SimpleLazyObject

from monstrum.core import keys
from monstrum.settings.signin import *  # noqa: F403
from monstrum.settings.signin import SIGNIN_APPS

env = environ.Env()

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries templates and static files inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent

DATA_DIR = Path(env.str("MONSTRUM_DATA_DIR", "") or platformdirs.user_data_dir("monstrum"))
DATA_DIR = DATA_DIR.expanduser().resolve()
PUBLIC_URL = env.str("MONSTRUM_PUBLIC_URL", "").strip().rstrip("/")
REDIS_URL = env.str("REDIS_URL", "")

LEASE_SECONDS = env.float("MONSTRUM_LEASE_SECONDS", 15)
SWEEP_SECONDS = env.float("MONSTRUM_SWEEP_SECONDS", 5)
RETRY_SECONDS = env.float("MONSTRUM_RETRY_SECONDS", 1)
APPROVAL_SECONDS = env.float("MONSTRUM_APPROVAL_SECONDS", 24 * 3600)
IDLE_SECONDS = env.float("MONSTRUM_IDLE_SECONDS", 30 * 60)
DRAIN_SECONDS = env.float("MONSTRUM_DRAIN_SECONDS", 25)
MAX_RUNS = env.int("MONSTRUM_MAX_RUNS", 1000)
MAX_QUEUED = env.int("MONSTRUM_MAX_QUEUED", 5000)
RETENTION_DAYS = env.int("MONSTRUM_RETENTION_DAYS", 0)
METRICS_TOKEN = env.str("MONSTRUM_METRICS_TOKEN", "")
MAX_BODY_BYTES = DATA_UPLOAD_MAX_MEMORY_SIZE = 2 * 2**20
MAX_UPLOAD_BYTES = 25 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000

DEBUG = False
SECRET_KEY = SimpleLazyObject(lambda: keys.load(DATA_DIR).django)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    ALLOWED_HOSTS.append(
        f"[{_public.hostname}]" if "[" in _public.netloc else _public.hostname or ""
    )
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
    if _public.scheme == "https":
        # `core.asgi.behind_tls` marks each request as secure, so the proxy needs no special header.
        SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
        # HSTS for subdomains and preloading bind a whole domain: not one application's decision.
        SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
        SECURE_HSTS_SECONDS = 365 * 24 * 3600
SESSION_COOKIE_NAME = "monstrum_session"
CSRF_COOKIE_NAME = "monstrum_csrf"

PROJECT_APPS = [
    "monstrum.core",
    "monstrum.audit",
    "monstrum.workspaces",
    "monstrum.inbox",
    "monstrum.providers",
    "bots",
    "bots.prompts",
    "bots.history",
    "bots.spend",
    "bots.runtime",
    "bots.mcp",
    "bots.chat",
    "bots.schedules",
    "resources",
    "resources.agents",
    "resources.wallets",
    "resources.repositories",
    "resources.tickets",
    "resources.subagents",
    "resources.presets",
    "resources.clis",
    "gateways",
    "memory",
    "workflows",
    "monstrum.operations",
]
INSTALLED_APPS = [
    *PROJECT_APPS,
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    *SIGNIN_APPS,
    "bootstrap",
    "django_celery_beat",
    "django_cotton",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "lucide",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "monstrum.core.middleware.ConsoleMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    # Last and synchronous, so that the whole stack runs in one thread instead of hopping.
    "monstrum.workspaces.middleware.ActorMiddleware",
]
ROOT_URLCONF = "monstrum.urls"
ASGI_APPLICATION = "monstrum.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "monstrum.core.templatetags.ui",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

DATABASES: dict[str, Any]
if env.str("DATABASE_URL", ""):
    DATABASES = {"default": env.db_url("DATABASE_URL")}
else:
    DATABASES = {
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "monstrum.sqlite3"}
    }
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    DATABASES["default"].setdefault("OPTIONS", {})["pool"] = {
        "min_size": 1,
        "max_size": env.int("MONSTRUM_DB_POOL", 10),
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_I18N = False
TIME_ZONE = "UTC"

CHANNEL_LAYERS: dict[str, Any] = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
if REDIS_URL:
    CHANNEL_LAYERS["default"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [{"address": REDIS_URL, "socket_timeout": None}]},
    }
CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS = {} if REDIS_URL else {"polling_interval": 0.05}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 0

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "monstrum.workspaces.authentication.TokenAuthentication",
        "monstrum.workspaces.authentication.ConsoleAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "monstrum.core.pagination.ApiPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "monstrum.core.errors.api_exception_handler",
    "COERCE_DECIMAL_TO_STRING": False,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Monstrum API",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    # Choices stay inline: several models have a "status", and named enums would collide.
    "POSTPROCESSING_HOOKS": [],
}

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "line": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}
        if env.str("MONSTRUM_LOG_FORMAT", "") != "json"
        else {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": "%(levelname)s %(name)s %(message)s",
            "timestamp": True,
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        # A probe's 503 is an answer, not a fault.
        "django.request": {
            "level": "ERROR",
            "filters": [lambda r: getattr(r, "status_code", 0) != 503],
        },
        "monstrum": {"level": env.str("MONSTRUM_LOG_LEVEL", "WARNING").upper()},
        # The SDK logs what a server sent, which can repeat the credential.
        "mcp": {"level": "CRITICAL"},
    },
}
