"""Email addresses that someone vouched for. Monstrum sends no mail, and people type their own."""

from allauth.socialaccount.models import SocialAccount

from monstrum.workspaces.models import Membership, User


def is_verified(workspace_id: int, user: User) -> bool:
    """Whether an administrator of this workspace, or single sign-on, says the address is theirs."""
    if not user.email:
        return False
    if Membership.objects.filter(workspace=workspace_id, user=user, email_vouched=True).exists():
        return True
    return any(
        str(claims.get("email_verified")).lower() == "true"  # Some providers send a string.
        and str(claims.get("email")).lower() == user.email.lower()
        for answers in SocialAccount.objects.filter(user=user).values_list("extra_data", flat=True)
        for claims in (answers.get("id_token", {}), answers.get("userinfo", {}))
    )


def owner_of(workspace_id: int, email: str) -> User | None:
    """The one member who has this as their verified address."""
    members = User.objects.filter(memberships__workspace=workspace_id, email__iexact=email)
    verified = [user for user in members if is_verified(workspace_id, user)]
    return verified[0] if len(verified) == 1 else None
