from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone

from monstrum.core.secrets import SealedField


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
    permissions = models.JSONField(default=list)  # Keys of `core.actor.permissions`, or "*".
    # "provider:group" entries. When there are any, single sign-on gives and takes this role.
    sso_groups = models.JSONField(default=list, blank=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="user_role_name")]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    roles = models.ManyToManyField(UserRole, blank=True, related_name="memberships")
    email_vouched = models.BooleanField(default=False)  # By an administrator or an invitation.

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

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Invitation(models.Model):
    """A link that lets one person join. Using it deletes it."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="invitations")
    name = models.CharField(max_length=100)  # Whom it is meant for.
    email = models.EmailField(blank=True)  # Vouched for, if the account that joins has it.
    roles = models.ManyToManyField(UserRole, related_name="invitations")
    digest = models.CharField(max_length=64, unique=True)
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class IdentityProvider(models.Model):
    """An OpenID Connect provider. Accounts span workspaces, and so does this."""

    name = models.SlugField(max_length=40, unique=True)
    label = models.CharField(max_length=40, blank=True)
    issuer = models.CharField(max_length=500)
    client_id = models.CharField(max_length=191)
    client_secret = SealedField(blank=True)
    scopes = models.CharField(max_length=500, default="openid profile email")
    groups_claim = models.CharField(max_length=200, default="groups")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.label or self.name

    @property
    def owner(self) -> str:
        return f"sso:{self.name}"

    @property
    def key(self) -> str:
        """Its id in django-allauth, where a bare name could be that of a built-in provider."""
        return f"sso-{self.name}"
