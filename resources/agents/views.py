from collections import defaultdict

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from resources.agents import services
from resources.agents.models import Agent
from resources.agents.schemas import AgentSchema
from resources.schemas import in_workspace


def index(request: ConsoleRequest) -> HttpResponse:
    agents, offered = services.visible_agents(request.actor), defaultdict(list)
    for name, config in (
        in_workspace(request.actor).filter(type="agent").values_list("name", "config")
    ):
        offered[config["agent"].casefold()].append(name)
    rows = []
    for agent in agents:
        down = {source: why for source, why in agent.sources.items() if why and agent.online}
        rows.append({"agent": agent, "resources": offered[agent.name.casefold()], "down": down})
    template = "agents/_table.html" if request.htmx else "agents/index.html"
    return render(request, template, {"rows": rows})


def edit(request: ConsoleRequest, name: str | None = None) -> HttpResponse:
    actor = request.actor
    agent = services.get_agent(actor, name) if name else None
    actor.require("resources.manage")
    form = Form(request, AgentSchema(agent), only=["description"] if agent else None)
    if agent:
        if form.submit(lambda data: services.save_agent(actor=actor, agent=agent, data=data)):
            return redirect("agents")
    elif created := form.submit(lambda data: services.create_agent(actor=actor, data=data)):
        return _show_key(request, *created)
    return render(request, "agents/edit.html", {"form": form, "agent": agent})


@require_POST
def new_key(request: ConsoleRequest, name: str) -> HttpResponse:
    agent = services.get_agent(request.actor, name)
    return _show_key(request, agent, services.issue_key(actor=request.actor, agent=agent))


@require_POST
def revoke(request: ConsoleRequest, name: str) -> HttpResponse:
    services.revoke_key(actor=request.actor, agent=services.get_agent(request.actor, name))
    messages.success(request, f"The key of {name} is revoked, and its connection is closed.")
    return redirect("agents")


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    services.delete_agent(actor=request.actor, agent=services.get_agent(request.actor, name))
    messages.success(request, f"{name} is deleted.")
    return redirect("agents")


def _show_key(request: ConsoleRequest, agent: Agent, key: str) -> HttpResponse:
    command = f"monstrum-agent --url {request.build_absolute_uri('/')[:-1]} --config mcp.json"
    response = render(request, "agents/key.html", {"agent": agent, "key": key, "command": command})
    add_never_cache_headers(response)
    return response
