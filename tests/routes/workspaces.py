from django.core import signing

from monstrum.workspaces import invitations, services
from monstrum.workspaces.models import Membership, UserRole
from tests.routes import ANYONE, MANAGER, MEMBER, NOBODY, OURS, PRIVATE, SECRET, SUPERUSER, Route
from tests.support.cast import apply, person


def stage(scene):
    owner, colleague = scene["owner"], person(f"{PRIVATE}-colleague", "bots.view")
    provider = {"name": "corp", "issuer": scene["model"].url, "client_id": PRIVATE}
    apply(
        {
            "identity_providers": [{**provider, "client_secret": SECRET}],
            "user_roles": [{"name": f"{OURS} role"}],
        }
    )
    wanted = {"name": PRIVATE, "roles": [f"{OURS} role"]}
    invitation, link = invitations.invite(actor=owner.actor, data=wanted)
    token, _ = services.issue_token(actor=owner.actor, user=owner.user, data={"name": PRIVATE})
    scene.update(
        workspace=owner.workspace.pk,
        workspace_name=owner.workspace.name,
        user=colleague.user.pk,
        username=colleague.user.username,
        member=Membership.objects.get(user=colleague.user).pk,
        user_role=UserRole.objects.get(name=f"{OURS} role").pk,
        user_role_name=f"{OURS} role",
        invitation=invitation.pk,
        invitation_secret=link.split("/")[-2],
        token=token.pk,
        setup_token=signing.dumps("", salt="monstrum.setup"),
        identity_provider="corp",
        sso="sso-corp",
    )


ROUTES = {
    "account_login account_logout account_inactive mfa_authenticate": Route(ANYONE),
    "openid_connect_login openid_connect_callback": Route(ANYONE, "sso"),
    "invitation": Route(ANYONE, "invitation_secret"),
    "setup": Route(NOBODY, "setup_token"),  # There is a superuser already.
    "account account_change_password account_set_password account_reauthenticate": Route(MEMBER),
    "mfa_index mfa_activate_totp mfa_reauthenticate mfa_generate_recovery_codes": Route(MEMBER),
    # None of the four has a second factor.
    "mfa_deactivate_totp mfa_view_recovery_codes mfa_download_recovery_codes": Route(NOBODY),
    "tokens token-new api:token-list api:account-me": Route(MEMBER),
    "token-revoke api:token-detail": Route(MANAGER, "token"),
    "workspace-switch": Route(MEMBER, body={"workspace": "{workspace_name}"}),
    "workspace-new": Route(SUPERUSER),
    "api:workspace-list": Route(MEMBER, write=SUPERUSER),
    "api:workspace-detail": Route(MEMBER, "workspace_name"),
    "people invitation-new user-roles user-role-new": Route(MANAGER),
    "api:member-list api:invitation-list api:user-role-list": Route(MANAGER),
    "member member-remove": Route(MANAGER, "member"),
    "api:member-detail": Route(MANAGER, "username"),
    "invitation-revoke api:invitation-detail": Route(MANAGER, "invitation"),
    "user-role user-role-delete": Route(MANAGER, "user_role"),
    "api:user-role-detail": Route(MANAGER, "user_role_name"),
    "users api:user-list": Route(SUPERUSER),
    "user-change": Route(SUPERUSER, "user"),
    "api:user-detail api:user-second-factor": Route(SUPERUSER, "username"),
    "identity-providers identity-provider-new api:identity-provider-list": Route(SUPERUSER),
    "identity-provider identity-provider-delete api:identity-provider-detail": Route(
        SUPERUSER, "identity_provider"
    ),
}
