from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    pass


class Workspace(models.Model):
    """The tenant boundary. Everything that a team makes belongs to one."""

    name = models.SlugField(max_length=60, unique=True)

    def __str__(self) -> str:
        return self.name


class UserRole(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="user_roles")
    name = models.CharField(max_length=60)
    permissions = models.JSONField(default=list)  # Keys of `core.actor.permissions`.

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="user_role_name")]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    roles = models.ManyToManyField(UserRole, blank=True, related_name="memberships")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "user"], name="one_membership")]

    def __str__(self) -> str:
        return str(self.user)


class ApiToken(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="tokens")
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)  # SHA-256; the token is never stored.
    scopes = models.JSONField(default=list, blank=True)  # Empty: all of the user's rights.
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name
