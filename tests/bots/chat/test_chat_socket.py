import pytest
from django.utils.html import format_html

from bots import system
from bots.chat import pieces, services, sockets, transcript
from bots.chat.drafts import Draft
from bots.history.models import Approval, Conversation, Message, Task
from bots.models import Bot
from bots.registries import commands
from bots.runtime import conversations
from monstrum.core import live
from monstrum.providers import messages as neutral
from monstrum.workspaces.models import Membership
from tests.support.cast import actions, apply, make_bot, person
from tests.support.model import Held, call

ASKING = {"resource": "tracker", "operations": ["create_issue"], "approval": "always"}


def said(model):
    return [m["content"] for m in model.requests[-1]["messages"][1:]]


def test_conversation_opens_with_the_greeting_and_keeps_its_context(chat, teammate, model):
    socket = chat(teammate, make_bot(greeting="Hello there."))
    model.script("**One**", "Two")
    assert "<strong>One</strong>" in socket.ask("<b>first</b>")["html"]
    socket.ask("second")
    assert said(model) == ["Hello there.", "<b>first</b>", "**One**", "second"]
    assert socket.everything.count("<p>Hello there.</p>") == 1
    assert "<b>first" not in socket.everything
    assert Conversation.objects.get().title == "<b>first</b>"


def test_each_piece_is_sent_once(chat, owner, model, tracker):
    socket = chat(owner, make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}]))
    held = Held("Done.")
    model.script(call("search", query="a"), call("search", query="b"), held)
    socket.tell("send", text="look twice")
    socket.until("turn", "found b")
    held.release.set()
    socket.until("turn", status="completed")
    assert [socket.everything.count(x) for x in ("look twice", "found a", "found b")] == [1, 1, 1]


def test_message_sent_mid_answer_is_queued_and_stop_ends_both(chat, teammate, bot, model):
    socket = chat(teammate, bot)
    model.script(first := Held("one"), "two", Held("never", first="So far"))
    socket.tell("send", text="a")
    assert first.reached.wait(30)
    socket.tell("send", text="b")
    socket.until("turn", "Queued")
    first.release.set()
    socket.until("turn", "<p>two</p>")
    assert said(model) == ["a", "one", "b"]

    socket.tell("send", text="c")
    socket.until("delta", "So far")
    socket.tell("send", text="d")
    socket.tell("stop")
    socket.until("turn", "<p>So far</p>", status="cancelled")
    assert Task.objects.filter(status="cancelled").count() == 2
    assert len(model.requests) == 3


def test_late_socket_gets_the_text_so_far(chat, teammate, bot, model):
    first, second = chat(teammate, bot), chat(teammate, bot)
    model.script(held := Held("end.", first="The "))
    first.tell("send", text="go")
    conversation = first.until("accepted")["conversation"]
    first.until("delta")
    first.close()
    second.tell("open", conversation=conversation)
    assert second.until("delta", whole=True)["text"] == "The "
    held.release.set()
    assert "The end." in second.until("turn", status="completed")["html"]


def test_regenerate_replaces_only_the_last_answer(chat, teammate, bot, model):
    socket = chat(teammate, bot)
    model.script("one", "bad", "good")
    early, last = socket.ask("a")["turn"], socket.ask("b")["turn"]
    assert "Only the last" in socket.refused("regenerate", id=early)
    socket.tell("regenerate", id=last)
    socket.until("turn", "<p>good</p>")
    assert {"type": "removed", "turn": last} in socket.frames
    assert said(model) == ["a", "one", "b"]
    assert "task.superseded" in actions(Task.objects.get(pk=last))


def test_model_choice_is_checked_on_the_server(chat, teammate, bot, two_models):
    socket, other = chat(teammate, bot), {"provider": "local", "model": "other"}
    unlisted = {"provider": "local", "model": "costly"}
    assert "does not list" in socket.refused("send", text="a", model=unlisted)
    assert not Conversation.objects.exists()
    socket.ask("a", model=other)
    socket.ask("b")
    make_bot(lock_model=True)
    assert "locked by bot" in socket.refused("send", text="c", model=other)
    socket.ask("c")
    assert [r["model"] for r in two_models.requests] == ["other", "other", "scripted"]
    make_bot(lock_model=False)
    apply({"providers": [two_models.provider]})
    assert "no longer offered" in socket.refused("send", text="d")
    socket.ask("d", model={"provider": "", "model": ""})


def test_long_conversation_loads_in_pages(chat, teammate, bot, django_assert_max_num_queries):
    conversation = services.start(actor=teammate.actor, bot=bot)
    conversations.add_messages(conversation, [neutral.Message("assistant", [neutral.Text("hi")])])
    for number in range(25):
        Task.objects.create(
            workspace=teammate.workspace,
            conversation=conversation,
            instruction=f"question {number}",
            status="completed",
            finished_at=conversation.created_at,
        )
    with django_assert_max_num_queries(3):
        transcript.page(conversation)
    socket = chat(teammate, bot)
    socket.tell("open", conversation=str(conversation.pk))
    latest = socket.until("page")
    assert "question 5" in latest["turns"][0]["html"] and len(latest["turns"]) == 20
    socket.tell("earlier", id=latest["earlier"])
    rest = socket.until("page")
    assert (len(rest["turns"]), rest["earlier"]) == (6, None)
    assert "<p>hi</p>" in rest["turns"][0]["html"]


def test_conversations_of_others_are_hidden_or_read_only(
    chat, teammate, owner, outsider, bot, connect
):
    mine = chat(teammate, bot)
    mine.ask("private")
    colleague, admin = chat(person("colleague", "bots.view"), bot), chat(owner, bot)
    for handle in (mine.conversation, "nonsense"):
        colleague.tell("open", conversation=handle)
        colleague.until("missing")
    admin.tell("open", conversation=mine.conversation)
    admin.until("page", "private")
    for command in ("send", "stop", "regenerate"):
        assert "Only whoever started" in admin.refused(command, text="x")
    path = f"/ws/{teammate.workspace.pk}/bots/ops/chat/"
    for who, headers in ((outsider, {}), (None, {}), (teammate, {"Origin": "http://127.0.0.1:1"})):
        with pytest.raises(PermissionError):
            connect(path, who, **headers)


@pytest.mark.parametrize("loss", ["membership", "session", "bot", "password", "unannounced"])
def test_revocation_reaches_a_socket_mid_stream(chat, teammate, bot, model, loss, monkeypatch):
    socket = chat(teammate, bot)
    model.script(held := Held("SECRET", first="The "))
    socket.tell("send", text="go")
    socket.until("delta")
    if loss == "session":
        teammate.client.post("/accounts/logout/")
    elif loss == "bot":
        make_bot(allowed_permissions=["members.manage"])
    elif loss == "password":
        teammate.user.set_password("another one")
        teammate.user.save()
    else:
        Membership.objects.filter(user=teammate.user).delete()
    if loss == "unannounced":
        monkeypatch.setattr(sockets, "RECHECK_SECONDS", 0)
    elif loss in ("membership", "password"):  # Changed here without the services that announce it.
        live.publish("access", {"type": "access"})
    held.release.set()
    assert socket.until("closed")["code"] == 4403
    assert "SECRET" not in socket.everything


def test_bad_frames_get_an_error_and_the_socket_goes_on(chat, teammate, bot):
    socket = chat(teammate, bot)
    assert "not understood" in socket.refused("send", text=["x"])
    assert "Write a message" in socket.refused("send", text="  ")
    assert "at most" in socket.refused("send", text="x" * 200_001)
    assert "Open a conversation" in socket.refused("stop")
    socket.ask("nul \x00 here")
    assert "not understood" in socket.refused("dance")
    assert "no longer there" in socket.refused("decide")
    assert Conversation.objects.count() == 1


def test_member_sees_the_request_but_cannot_approve_it(chat, teammate, model, tracker):
    socket = chat(teammate, make_bot(bindings=[ASKING]))
    model.script(call("create_issue", project="OPS"))
    html = socket.ask("file it", status="waiting")["html"]
    assert "Waiting for an approver" in html and "<form" not in html
    refusal = socket.refused("decide", id=str(Approval.objects.get().pk), approve=True)
    assert "approvals.decide" in refusal and not tracker.calls


def test_request_of_a_delegated_task_shows_and_is_decided_inline(chat, owner, model, tracker):
    make_bot("Helper", bindings=[ASKING])
    apply({"resources": [{"name": "helper", "type": "bot", "config": {"bot": "helper"}}]})
    socket = chat(owner, make_bot(bindings=[{"resource": "helper", "scope": {"delegate": "all"}}]))
    model.script(call("bot_delegate", instruction="file it"), call("create_issue", project="OPS"))
    socket.tell("send", text="delegate")
    socket.until("turn", "Helper needs approval")
    approval = Approval.objects.get()
    socket.tell("decide", id=str(approval.pk), approve=True)
    socket.until("turn", status="completed")
    assert any(frame.get("gone") == [f"4-{approval.pk}"] for frame in socket.frames)
    assert tracker.calls == [("create_issue", "OPS")]


def test_command_shows_its_output(chat, owner, model, tracker, monkeypatch):
    found = {"find": lambda actor, bot, text: ("tracker__search", {"query": text[6:]})}
    monkeypatch.setattr(commands, "_items", found)
    socket = chat(owner, make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}]))
    assert "<p>found disks</p>" in socket.ask("/find disks")["html"]
    assert not model.requests


def test_other_apps_draw_inside_a_tool_call(chat, owner, model, tracker, monkeypatch):
    def view(task, call, row):
        return format_html("<ins>{} is {}</ins>", call.arguments["query"], row.state)

    monkeypatch.setattr(pieces.call_views, "_items", {"test": view})
    socket = chat(owner, make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}]))
    model.script(call("search", query="<x>"))
    socket.ask("look")
    assert "<ins>&lt;x&gt; is done</ins>" in socket.everything


def test_idle_session_ends_and_a_message_reopens_it(chat, teammate, bot, settings):
    socket = chat(teammate, bot)
    socket.ask("a")
    settings.IDLE_SECONDS = 0
    conversations.end_idle()
    socket.until("ended")
    socket.ask("b")
    assert Conversation.objects.get().ended_at is None
    assert Message.objects.count() == 4


def test_regular_chat_has_no_tools_even_if_one_is_bound(chat, owner, model, tracker):
    system.install()
    apply({"bots": [{"name": "Regular Chat", "bindings": [ASKING]}]})
    chat(owner, Bot.objects.get(slug="regular-chat")).ask("hi")
    assert model.tools() == []


def test_draft_draws_finished_paragraphs_but_not_half_a_code_block():
    draft, event = Draft(), {"task": "t", "message": "m", "whole": False}
    assert draft.add({**event, "text": "its start was missed"}) is None
    pieces = ["**a**\n", "\n```\nx\n\n", "y\n```\n\n", "end"]
    frames = [draft.add({**event, "text": t, "whole": not i}) for i, t in enumerate(pieces)]
    assert [frame.get("html") for frame in frames] == [
        None,
        "<p><strong>a</strong></p>\n",
        None,
        "<pre><code>x\n\ny\n</code></pre>\n",
    ]
    assert frames[-1]["tail"] == "end"
