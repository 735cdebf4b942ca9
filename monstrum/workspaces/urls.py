from allauth.account import views as allauth
from allauth.mfa.base import views as mfa
from django.urls import include, path
from django.views.generic import RedirectView

from monstrum.workspaces.views import account, entrance, people

_to_account = RedirectView.as_view(pattern_name="account")

# Only these of allauth's pages are served: there is no open sign-up, and no mail is sent.
_allauth = [
    path("login/", entrance.SignIn.as_view(), name="account_login"),
    path("logout/", allauth.logout, name="account_logout"),
    path("inactive/", allauth.account_inactive, name="account_inactive"),
    path("reauthenticate/", allauth.reauthenticate, name="account_reauthenticate"),
    path("password/change/", allauth.password_change, name="account_change_password"),
    path("password/set/", _to_account, name="account_set_password"),
    path("2fa/", _to_account, name="mfa_index"),
    path("2fa/authenticate/", mfa.authenticate, name="mfa_authenticate"),
    path("2fa/reauthenticate/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("2fa/totp/", include("allauth.mfa.totp.urls")),
    path("2fa/recovery-codes/", include("allauth.mfa.recovery_codes.urls")),
    path("oidc/<str:provider_id>/login/", entrance.sso_start, name="openid_connect_login"),
    path("oidc/<str:provider_id>/callback/", entrance.sso_callback, name="openid_connect_callback"),
]

urlpatterns = [
    path("accounts/", include(_allauth)),
    path("setup/<str:token>/", entrance.first_account, name="setup"),
    path("join/<str:secret>/", entrance.invitation, name="invitation"),
    path("account/", account.overview, name="account"),
    path("account/tokens/", account.tokens, name="tokens"),
    path("account/tokens/+new/", account.new_token, name="token-new"),
    path("account/tokens/<int:pk>/revoke/", account.revoke_token, name="token-revoke"),
    path("workspaces/+new/", account.new_workspace, name="workspace-new"),
    path("workspaces/switch/", account.switch, name="workspace-switch"),
    path("people/", people.index, name="people"),
    path("people/<int:pk>/", people.member, name="member"),
    path("people/<int:pk>/remove/", people.remove_member, name="member-remove"),
    path("people/invitations/+new/", people.invite, name="invitation-new"),
    path("people/invitations/<int:pk>/revoke/", people.revoke_invitation, name="invitation-revoke"),
    path("people/roles/", people.role_list, name="user-roles"),
    path("people/roles/+new/", people.role, name="user-role-new"),
    path("people/roles/<int:pk>/", people.role, name="user-role"),
    path("people/roles/<int:pk>/delete/", people.delete_role, name="user-role-delete"),
    path("people/accounts/", people.account_list, name="users"),
    path("people/accounts/<int:pk>/", people.change_account, name="user-change"),
    path("people/sso/", people.provider_list, name="identity-providers"),
    path("people/sso/+new/", people.provider, name="identity-provider-new"),
    path("people/sso/<str:name>/", people.provider, name="identity-provider"),
    path("people/sso/<str:name>/delete/", people.delete_provider, name="identity-provider-delete"),
]
