from django.db import models


class RateWindow(models.Model):
    """How often something happened in one stretch of time. See `limits`."""

    key = models.CharField(primary_key=True, max_length=64)
    ends = models.BigIntegerField()  # Unix time.
    count = models.BigIntegerField(default=0)
