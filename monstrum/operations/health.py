from django.conf import settings
from django.db import DatabaseError, connection

from monstrum.core import work


def database_problem() -> str:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return "The database does not answer."
    return ""


def redis_problem() -> str:
    if not settings.REDIS_URL:
        return ""
    import redis

    try:
        with redis.Redis.from_url(
            settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2
        ) as client:
            client.ping()
    except (redis.RedisError, ValueError):
        return "Redis does not answer."
    return ""


def not_ready() -> str:
    return "This process is stopping." if work.draining else database_problem() or redis_problem()
