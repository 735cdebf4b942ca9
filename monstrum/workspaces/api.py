from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from monstrum.core.actor import permissions
from monstrum.core.schema import Schema
from monstrum.core.viewsets import ActorViewSet, ServiceViewSet
from monstrum.workspaces import access, invitations, members, roles, schemas, services, sso
from monstrum.workspaces.models import Workspace

_NUMBER = "[0-9]{1,18}"


class MeSchema(Schema):
    username = serializers.CharField()
    workspace = serializers.CharField()
    superuser = serializers.BooleanField()
    permissions = serializers.ListField(child=serializers.CharField())


class MeViewSet(ActorViewSet):
    serializer_class = MeSchema

    @action(detail=False)
    def me(self, request: Request) -> Response:
        """Who the token or session stands for, and what it may do."""
        actor = self.actor
        return Response(
            {
                "username": actor.name,
                "workspace": Workspace.objects.get(pk=actor.workspace_id).name,
                "superuser": actor.is_superuser,
                "permissions": [key for key in permissions if actor.can(key)],
            }
        )


class WorkspaceViewSet(ServiceViewSet):
    serializer_class = schemas.WorkspaceSchema
    lookup_field = "name"
    http_method_names = ["get", "post"]

    def visible(self) -> Any:
        return access.workspaces_of(self.request.user)  # type: ignore[arg-type]

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.create_workspace(actor=self.actor, data=data)


class UserRoleViewSet(ServiceViewSet):
    serializer_class = schemas.UserRoleSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return roles.managed(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return roles.save_role(actor=self.actor, role=instance, data=data)

    def remove(self, instance: Any) -> None:
        roles.delete_role(actor=self.actor, role=instance)


class MemberViewSet(ServiceViewSet):
    """People join through an invitation or single sign-on."""

    serializer_class = schemas.MemberSchema
    lookup_field, lookup_url_kwarg = "user__username", "username"
    http_method_names = ["get", "patch", "delete"]

    def visible(self) -> Any:
        return members.managed(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return members.save_member(actor=self.actor, member=instance, data=data)

    def remove(self, instance: Any) -> None:
        members.remove_member(actor=self.actor, member=instance)


class UserViewSet(ServiceViewSet):
    """Every account of the installation, for superusers."""

    serializer_class = schemas.UserSchema
    lookup_field = "username"
    http_method_names = ["get", "patch"]

    def visible(self) -> Any:
        return members.accounts(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return members.save_account(actor=self.actor, user=instance, data=data)

    @extend_schema(responses={204: None})
    @action(detail=True, methods=["delete"], url_path="second-factor", http_method_names=["delete"])
    def second_factor(self, request: Request, username: str) -> Response:
        members.reset_second_factor(actor=self.actor, user=self.get_object())
        return Response(status=204)


class InvitationViewSet(ServiceViewSet):
    serializer_class = schemas.InvitationSchema
    lookup_value_regex = _NUMBER
    http_method_names = ["get", "post", "delete"]

    def visible(self) -> Any:
        return invitations.managed(self.actor)

    def create(self, request: Request, **kwargs: Any) -> Response:
        invitation, url = invitations.invite(actor=self.actor, data=self.body)
        return Response({**self.get_serializer(invitation).data, "url": url}, 201)

    def remove(self, instance: Any) -> None:
        invitations.revoke(actor=self.actor, invitation=instance)


class TokenViewSet(ServiceViewSet):
    """A token made with a token is no wider than it, and expires no later."""

    serializer_class = schemas.TokenSchema
    lookup_value_regex = _NUMBER
    http_method_names = ["get", "post", "delete"]

    def visible(self) -> Any:
        return services.visible_tokens(self.actor)

    def create(self, request: Any, **kwargs: Any) -> Response:
        token, secret = services.issue_token(
            actor=self.actor, user=request.user, data=self.body, parent=request.auth
        )
        return Response({**self.get_serializer(token).data, "token": secret}, 201)

    def remove(self, instance: Any) -> None:
        parent: Any = self.request.auth
        services.revoke_token(actor=self.actor, token=instance, parent=parent)


class IdentityProviderViewSet(ServiceViewSet):
    serializer_class = schemas.IdentityProviderSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return sso.managed(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return sso.save_provider(actor=self.actor, provider=instance, data=data)

    def remove(self, instance: Any) -> None:
        sso.delete_provider(actor=self.actor, provider=instance)


router = SimpleRouter()
router.register("account", MeViewSet, "account")
router.register("workspaces", WorkspaceViewSet, "workspace")
router.register("user-roles", UserRoleViewSet, "user-role")
router.register("members", MemberViewSet, "member")
router.register("users", UserViewSet, "user")
router.register("invitations", InvitationViewSet, "invitation")
router.register("tokens", TokenViewSet, "token")
router.register("identity-providers", IdentityProviderViewSet, "identity-provider")
