from bots.chat import services, shares
from bots.chat.embed import services as embeds
from monstrum.providers.messages import Image
from tests.routes import ANYONE, MANAGER, MEMBER, OURS, PRIVATE, Route


def stage(scene):
    owner, bot = scene["owner"], scene["bot_row"]
    private, shown = (services.start(actor=owner.actor, bot=bot) for _ in range(2))
    picture = [Image("image/png", "AAAA")]
    turn = owner.ask(
        bot, f"{PRIVATE} chat", conversation=private, source="chat", attachments=picture
    )
    owner.ask(bot, f"{OURS} chat", conversation=shown, source="chat")
    share = shares.create(actor=owner.actor, conversation=shown, data={})
    embed = embeds.save(
        actor=owner.actor,
        bot=bot,
        data={"enabled": True, "origins": [scene["model"].url.removesuffix("/v1")]},
    )
    scene.update(
        chat=private.pk,
        turn=turn.pk,
        image=0,
        share=share.pk,
        share_token=share.token,
        embed=embed.key,
    )


_ASK = {"model": "{bot}", "messages": [{"role": "user", "content": "hi"}]}
_SOCKET = "ws/<int:workspace>/bots/<str:slug>/chat/"
ROUTES = {
    "chat-choose": Route(MEMBER, body={"workspace": "{workspace_name}", "bot": "{bot}"}),
    "chats chat-shares": Route(MEMBER),
    "api:conversation-list": Route(MEMBER, body={"bot": "{bot}"}),
    "api:share-list": Route(MEMBER, write=MANAGER, body={"conversation": "{chat}"}),
    "bot chat-new": Route(MEMBER, "bot"),
    "chat chat-rename chat-end chat-delete chat-share": Route(MANAGER, "chat"),
    "chat-image": Route(MANAGER, "chat turn image"),
    "api:conversation-detail api:conversation-end api:conversation-messages": Route(
        MANAGER, "chat"
    ),
    "api:conversation-regenerate api:conversation-stop": Route(MANAGER, "chat"),
    "chat-share-revoke api:share-detail": Route(MANAGER, "share"),
    "shared": Route(ANYONE, "share_token"),
    "bot-embed bot-embed-preview bot-embed-address": Route(MANAGER, "bot"),
    "api:bot-embed-embed api:bot-embed-new-address": Route(MANAGER, "bot"),
    "embed embed-widget": Route(ANYONE, "embed"),
    "v1/models": Route(MEMBER, path="/v1/models"),
    "v1/chat/completions": Route(MEMBER, path="/v1/chat/completions", body=_ASK),
    _SOCKET: Route(MEMBER, path="/ws/{workspace}/bots/{bot}/chat/"),
    f"{_SOCKET}preview/": Route(MANAGER, path="/ws/{workspace}/bots/{bot}/chat/preview/"),
    "ws/embed/<str:key>/": Route(ANYONE, "embed", path="/ws/embed/{embed}/"),
}
