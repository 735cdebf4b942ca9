"""No chain can do what any link's scope forbids, and none loses what every link allows.

Random chains are saved through the manifest, and the Guardian's verdicts are compared with a model
that knows only sets.
"""

from itertools import product

from django.db import transaction
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from bots.models import Bot
from bots.runtime import guardian
from bots.tools import RunContext
from monstrum.core.actor import Actor
from resources import bindings
from resources.models import Resource
from tests.support.cast import apply

RESOURCES, COMMANDS, HOSTS = ("east", "west"), ("id", "pwd", "uptime"), ("h1", "h2")
CALLS = [*product(RESOURCES, COMMANDS, HOSTS)]
DEPTH = 4


def some(values, least=0):
    return st.lists(st.sampled_from(values), unique=True, min_size=least)


def rules(least):
    limits = st.fixed_dictionaries({"commands": some(COMMANDS, least), "hosts": some(HOSTS)})
    rule = {"resource": st.sampled_from(RESOURCES), "scope": limits}
    return st.lists(st.fixed_dictionaries(rule), min_size=1, max_size=4)


def scopes(level):
    """The delegate scope of the link to bot `level`, which may also limit the links below."""

    def onward(n):
        inner = st.one_of(st.just({}), st.fixed_dictionaries({"delegate": rules(0) | st.just([])}))
        passing = st.fixed_dictionaries({"resource": st.just(f"b{n}"), "scope": inner})
        return st.tuples(passing, st.integers(0, 7)).map(lambda drawn: [drawn[0]] * (drawn[1] < 7))

    parts = st.tuples(rules(0), *map(onward, range(level + 1, DEPTH + 1)))
    listed = parts.map(lambda lists: [entry for each in lists for entry in each])
    return listed | st.just("all")


def admitted(entries):
    if entries == "all":
        return set(CALLS)
    return {
        each
        for entry in entries or ()
        if entry["resource"] in RESOURCES
        for each in product(
            [entry["resource"]],
            entry["scope"]["commands"] or COMMANDS,
            entry["scope"]["hosts"] or HOSTS,
        )
    }


def expected(chain, own):
    allowed = admitted(own)
    for level, scope in enumerate(chain, 1):
        allowed &= admitted(scope)
        for below in range(level + 1, len(chain) + 1) if scope != "all" else ():
            passing = [entry for entry in scope or () if entry["resource"] == f"b{below}"]
            allowed &= admitted(passing[0]["scope"].get("delegate", "all") if passing else None)
    return allowed


def test_a_chain_can_do_exactly_what_every_link_allows(model, sshd):
    members = [{"name": h, "host": "127.0.0.1", "host_key": sshd.host_key} for h in HOSTS]
    names = [f"b{n}" for n in range(DEPTH + 1)]
    apply(
        {
            "bots": [{"name": name} for name in names],
            "resources": [
                *(sshd.resource(name, more_hosts=members) for name in RESOURCES),
                *({"name": name, "type": "bot", "config": {"bot": name}} for name in names),
            ],
        }
    )
    bots = [Bot.objects.get(name=name) for name in names]
    actor, sizes = Actor.system(Resource.objects.first().workspace_id), set()
    chains = st.integers(1, DEPTH).flatmap(lambda n: st.tuples(*map(scopes, range(1, n + 1))))
    everything = [
        {"resource": r, "scope": {"commands": [*COMMANDS], "hosts": []}} for r in RESOURCES
    ]
    one_host = [{"resource": "east", "scope": {"commands": [], "hosts": ["h1"]}}]
    onward = {"resource": "b2", "scope": {"delegate": one_host}}

    @settings(
        max_examples=50, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck]
    )
    @given(chains, st.just(everything) | rules(1))
    @example(([*everything, onward], "all"), everything)
    @example(("all", None, "all"), everything)
    def check(chain, own):
        with transaction.atomic():
            links = []
            for caller, callee, scope in zip(bots, bots[1:], chain, strict=False):
                data = {"resource": callee.name, "scope": {"delegate": scope}}
                made = bindings.save_binding(actor=actor, holder=caller, binding=None, data=data)
                links.append(
                    {"bot": caller.pk, "name": caller.name, "binding": made.pk, "callee": callee.pk}
                )
            last = bots[len(chain)]
            bindings.replace_bindings(actor=actor, holder=last, items=own)
            context = RunContext(actor.workspace_id, last, origin={"delegation": links})
            offers = guardian.resolve(context)
            passed = {
                (resource, command, host)
                for resource, command, host in CALLS
                if guardian.decide(
                    context, offers, f"{resource}__ssh_execute", {"command": command, "host": host}
                ).verdict
                != "deny"
            }
            transaction.set_rollback(True)
        assert passed == expected(chain, own)
        sizes.add((len(chain) > 1, bool(passed), passed < admitted(own)))

    check()
    assert (True, True, True) in sizes  # Some long chain was narrowed without being emptied.
