import pytest

from gateways import connections
from monstrum.core import loop
from monstrum.core.server import interrupt_work
from tests.gateways.fakes.base import ADA, BOB
from tests.gateways.scene import FAKES, gateway
from tests.support.cast import make_bot


@pytest.fixture
def fake():
    """`fake("slack-socket")` starts a platform."""
    started = []

    def start(name):
        kind, _, mode = name.partition("-")
        started.append(FAKES[kind](mode))
        return started[-1]

    yield start
    loop.call(interrupt_work())
    for each in started:
        each.app.close()
    assert not [rule for each in started for rule in each.violations]


@pytest.fixture
def platform(request, fake, model):
    """A platform on which the bot Ops has the gateway `main`, and knows Ada and Bob."""
    made = fake(getattr(request, "param", "slack-webhook"))
    people = [] if made.type == "webhook" else [{"id": made.person(n)} for n in (ADA, BOB)]
    make_bot(gateways=[made.entry(people=people)])
    made.webhook_url = gateway().webhook_url
    loop.spawn(connections.supervise())
    return made


@pytest.fixture
def gated(platform, tracker):
    """Gives Ops a tool that always needs approval."""
    binding = {"resource": "tracker", "operations": ["create_issue"], "approval": "always"}
    make_bot(bindings=[{**binding, "audience": "everyone"}])
    return tracker
