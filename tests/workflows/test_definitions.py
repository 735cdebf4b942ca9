from monstrum.core.errors import flatten
from tests.support.cast import apply, export, make_bot, person
from tests.workflows.scenes import ask, make_workflow, node, value
from workflows.models import Binding, Workflow

URL = "/api/v1/workflows/flow/"
IF = node("if", "condition", condition="true")
LOOP = node("loop", "for_each", items="[1]")


def test_activation_points_at_the_faulty_node(owner, bot):
    cases = [
        ([], "nodes", "Add a node"),
        ([node("a", "bot", bot="ops")], "nodes.a.instruction", "required"),
        ([node("a", "bot", bot="nobody", instruction="x")], "nodes.a.bot", "no bot"),
        ([node("a", "tool", bot="ops", tool="rm")], "nodes.a.tool", "has no tool"),
        ([node("a", "notify", to="inbox:@x", message="x")], "nodes.a.to", "cannot send"),
        ([value("a", "x", "b")], "nodes.a.after", "no node b"),
        ([value("a", "x", "b"), value("b", "x", "a")], "nodes.a.after", "circle"),
        ([IF, value("a", "x", "if.maybe")], "nodes.a.after", "no way maybe"),
        ([IF, value("a", "x", "if.true", "if.false")], "nodes.a.after", "Join"),
        ([value("a", "{{ input. }}")], "nodes.a.value", "not valid"),
        ([value("a", "{{ item }}")], "nodes.a.value", "no variable item"),
        ([value("a", "x"), value("b", "{{ nodes.a.output }}")], "nodes.b.value", "comes before"),
        ([value("a", "x"), value("b", "{{ nodes.a.text }}", "a")], "nodes.b.value", "no text"),
        ([LOOP], "nodes.loop.after", "each"),
        (
            [LOOP, value("a", "x", "loop.each"), value("b", "x", "a", "loop")],
            "nodes.b.after",
            "loop",
        ),
    ]
    owner.api.post("/api/v1/workflows/", {"name": "flow"})
    for nodes, place, text in cases:
        assert (
            owner.api.patch(URL, {"nodes": nodes}).status_code == 200
        )  # A draft may be unfinished.
        reply = owner.api.patch(URL, {"status": "active"})
        assert reply.status_code == 400
        assert text in dict(flatten(reply.data))[place]
    assert owner.api.post(URL + "runs/").status_code == 409


def test_even_a_draft_refuses_what_cannot_be_drawn(owner):
    cases = [
        ([{"type": "bot"}], "nodes[0].id"),
        ([node("a", "rocket")], "nodes.a.type"),
        ([node("a", "bot", instrution="x")], "nodes.a.instrution"),
        ([value("a", "x"), value("a", "y")], "nodes.a.id"),
        ([value(f"n{n}", "x") for n in range(201)], "nodes"),
    ]
    for nodes, place in cases:
        reply = owner.api.post("/api/v1/workflows/", {"name": "flow", "nodes": nodes})
        assert [*dict(flatten(reply.data))] == [place]


def test_active_workflow_stays_valid_and_a_stale_editor_is_refused(owner):
    make_workflow(value("a", "x"))
    assert owner.api.patch(URL, {"nodes": [value("a", "{{")]}).status_code == 400
    assert owner.api.patch(URL, {"nodes": [value("a", "y")], "version": 1}).data["version"] == 2
    assert owner.api.patch(URL, {"nodes": [value("a", "z")], "version": 1}).status_code == 409
    assert Workflow.objects.get().nodes[0]["value"] == "y"


def test_tool_node_needs_the_right_to_bind(bot, outsider):
    author = person("author", "bots.view", "workflows.manage")
    assert author.api.post("/api/v1/workflows/", {"name": "flow"}).status_code == 201
    assert author.api.patch(URL, {"nodes": [ask("a", "x")]}).status_code == 200
    assert author.api.patch(URL, {"nodes": [node("a", "tool")]}).status_code == 403
    assert outsider.api.get(URL).status_code == 404


def test_workflow_and_binding_survive_export_and_apply(model, tracker):
    make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    find = node("find", "tool", bot="Ops", tool="tracker__search", arguments={"query": "a"})
    secret = "whsec_" + "A" * 32
    made = make_workflow(find, inputs=[{"name": "host"}], webhook_secret=secret)
    make_bot(workflows=[{"workflow": "flow", "mode": "both", "command": "/Deploy"}])
    exported = export()
    assert secret not in exported
    assert apply(exported).changes == []
    secrets = {"WORKFLOW_FLOW_WEBHOOK_SECRET": secret, "RESOURCE_TRACKER_KEY_API_KEY": tracker.key}
    apply(exported, "copy", **secrets)
    copy = Binding.objects.get(workflow__workspace__name="copy", command="deploy").workflow
    assert (copy.nodes, copy.inputs, copy.status) == (made.nodes, made.inputs, "active")
