from gateways.models import Gateway
from tests.routes import MANAGER, MEMBER, NOBODY, OURS, PRIVATE, SECRET, Route
from tests.support.cast import make_bot


def stage(scene):
    hook = {
        "name": f"{OURS}-hook",
        "type": "webhook",
        "config": {"callback_url": f"{scene['model'].url}/replies"},
        "secret": {"signing_secret": f"whsec_{SECRET}{'A' * 25}"},
    }
    gateway = Gateway.objects.get(bot=make_bot(scene["bot_row"].name, gateways=[hook]))
    chat = gateway.chats.create(external_id="c1", title=PRIVATE)
    sender = gateway.people.create(external_id="u1", name=PRIVATE, user=scene["owner"].user)
    sent = gateway.outbox.create(key="1", kind="reply", line="c1", text=PRIVATE, status="failed")
    received = gateway.inbox.create(key="1", line="c1", sender="u1", status="ignored")
    scene.update(
        gateway=gateway.name,
        gateway_key=gateway.key,
        gateway_chat=chat.external_id,
        sender=sender.external_id,
        link=sender.pk,
        delivery=sent.pk,
        received=received.pk,
    )


_ONE = "bot gateway"
ROUTES = {
    "bot-channels gateway-new api:gateway-list": Route(MANAGER, "bot"),
    "gateway gateway-test gateway-switch gateway-delete gateway-state": Route(MANAGER, _ONE),
    "gateway-people gateway-chats gateway-log gateway-received": Route(MANAGER, _ONE),
    "api:gateway-detail api:gateway-test api:gateway-chat-list": Route(MANAGER, _ONE),
    "api:gateway-person-list api:gateway-delivery-list api:gateway-message-list": Route(
        MANAGER, _ONE
    ),
    "api:gateway-chat-detail": Route(MANAGER, f"{_ONE} gateway_chat"),
    "api:gateway-person-detail api:gateway-person-unlink": Route(MANAGER, f"{_ONE} sender"),
    "gateway-resend api:gateway-delivery-detail api:gateway-delivery-resend": Route(
        MANAGER, f"{_ONE} delivery"
    ),
    "api:gateway-message-detail": Route(MANAGER, f"{_ONE} received"),
    "link api:chat-link-list": Route(MEMBER),
    "link-delete api:chat-link-detail": Route(MANAGER, "link"),
    r"^hooks/(?P<key>\w+)/?$": Route(NOBODY, path="/hooks/{gateway_key}", body={"text": "hi"}),
}
