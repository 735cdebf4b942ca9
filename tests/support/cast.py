"""The standing cast, and short ways to set a scene."""

import functools
import textwrap
from dataclasses import dataclass

import pytest
from django.test import Client
from rest_framework.test import APIClient

from bots.history.access import timeline
from bots.models import Bot
from bots.runtime import runner, tasks
from monstrum.core import loop, manifest
from monstrum.core.actor import Actor
from monstrum.workspaces import access, services
from monstrum.workspaces.models import Membership, User, UserRole, Workspace

PASSWORD = "correct horse battery"


@dataclass
class Person:
    user: User
    workspace: Workspace

    @property
    def actor(self):
        return access.actor_for(self.user, self.workspace.pk)

    @functools.cached_property
    def token(self):
        return services.create_token(actor=self.actor, user=self.user, data={"name": "test"})

    @functools.cached_property
    def api(self):
        return APIClient(headers={"Authorization": f"Bearer {self.token}"})

    @functools.cached_property
    def client(self):
        client = Client()
        client.force_login(self.user)
        return client

    def submit(self, bot, instruction="hi", **options):
        return tasks.submit(
            actor=self.actor, bot=bot, instruction=instruction, **{"source": "api", **options}
        )

    def ask(self, bot, instruction="hi", **options):
        """Run a task until it ends or waits."""
        return settled(self.submit(bot, instruction, **options))


def person(username, *permissions, workspace="default", superuser=False):
    place, _ = Workspace.objects.get_or_create(name=workspace)
    user = User.objects.create_user(
        username, f"{username}@example.org", PASSWORD, is_superuser=superuser
    )
    role = UserRole.objects.create(
        workspace=place, name=f"role of {username}", permissions=list(permissions)
    )
    Membership.objects.create(workspace=place, user=user).roles.add(role)
    return Person(user, place)


def settled(task):
    return loop.call(runner.wait(task))


def actions(task):
    return [entry.action for entry in timeline(task)]


def entries(task, action):
    return [entry.data for entry in timeline(task) if entry.action == action]


def apply(document, workspace="default", **environment):
    """Apply a manifest, given as YAML or as a dict, as the command line would."""
    if isinstance(document, str):
        document = manifest.parse(textwrap.dedent(document))
    return manifest.apply(
        lambda: services.command_line_actor(workspace, create=True),
        document,
        workspace_id=services.find_id(workspace),
        environment=environment,
    )


def export(workspace="default"):
    return manifest.export(Actor.system(services.find_id(workspace)), workspace)


def make_bot(name="Ops", workspace="default", **fields):
    """Create or update a bot. `fields` are those of its manifest entry."""
    apply({"bots": [{"name": name, **fields}]}, workspace)
    return Bot.objects.get(name=name, workspace__name=workspace)


@pytest.fixture
def owner():
    return person("owner", superuser=True)


@pytest.fixture
def teammate():
    return person("teammate", "bots.view")


@pytest.fixture
def outsider():
    """Holds every permission, in another workspace."""
    from monstrum.core.actor import permissions

    return person("outsider", *permissions, workspace="elsewhere")


@pytest.fixture
def bot(model):
    return make_bot()
