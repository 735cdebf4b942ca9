import asyncio
import json
import re
import time
from xml.etree import ElementTree

from aiohttp import web

from tests.gateways.fakes.base import GROUP, ME, NAMES, Platform, utf16
from tests.support.helpers import eventually

TOKEN = f"{ME}:fake-Token_of_the_bot"
_TAGS = {"root", "b", "i", "s", "u", "a", "code", "pre", "blockquote"}


class Telegram(Platform):
    type = "telegram"

    def __init__(self, mode):
        self.updates, self.poller, self.broken, self.refuses_html = [], None, False, False
        self.hook = {"url": "left over from an earlier use"}
        super().__init__(mode)

    def routes(self):
        return [
            web.post("/bot{token}/{method}", self.api),
            web.get("/file/bot{token}/{id}", self.file),
        ]

    def settings(self):
        return {"config": {"mode": self.mode, "api_url": self.url}, "secret": {"bot_token": TOKEN}}

    def chat(self, number):
        return str(-number if number == GROUP else number)

    def _user(self, number, bot=False):
        return {"id": number, "is_bot": bot, "first_name": NAMES.get(number, "Someone")}

    def _chat(self, chat):
        if int(chat) < 0:
            return {"id": int(chat), "type": "supergroup", "title": "#operations"}
        return {"id": int(chat), "type": "private"}

    def event(self, said):
        text, entities = said.text, []
        if text.startswith("/"):
            entities = [{"type": "bot_command", "offset": 0, "length": len(text.split()[0])}]
        elif said.mention:
            text, entities = f"@MyBot {text}", [{"type": "mention", "offset": 0, "length": 6}]
        message = {
            "message_id": said.number,
            "date": int(time.time()),
            "from": self._user(said.sender, said.bot),
            "chat": self._chat(self.chat(GROUP if said.group else said.sender)),
        }
        if said.file:
            document = {"file_id": str(said.number), "file_name": said.file[0]}
            message |= {"document": document, "caption": text, "caption_entities": entities}
        else:
            message |= {"text": text, "entities": entities}
        if said.thread:
            created = {"message_id": said.thread, "from": self._user(ME), "forum_topic_created": {}}
            message |= {"is_topic_message": True, "message_thread_id": said.thread}
            message["reply_to_message"] = created
        if said.reply_to:
            message["reply_to_message"] = {
                "message_id": int(said.reply_to.id),
                "from": self._user(ME),
            }
        return {"update_id": said.number, "message": message}

    def unknown_event(self):
        return {"update_id": 1, "poll": {}}

    def press_event(self, sent, value, sender):
        number, message = next(self.numbers), {"chat": self._chat(sent.chat)}
        query = {"id": str(number), "from": self._user(sender), "data": value, "message": message}
        return {"update_id": number, "callback_query": query}

    def encode(self, event):
        return json.dumps(event).encode()

    def signed(self, body, age=0):
        token = eventually(lambda: self.hook.get("secret_token"))
        return body, {"X-Telegram-Bot-Api-Secret-Token": token}

    def push(self, event):
        self.updates.append(update := {**event, "update_id": next(self.numbers)})
        eventually(lambda: update not in self.updates)

    def drop(self):
        self.broken = True

    def refuse(self, status, description, **parameters):
        body = {"ok": False, "description": description, "parameters": parameters}
        return web.json_response(body, status=status)

    async def file(self, request):
        return web.Response(body=self.files[request.match_info["id"]])

    async def api(self, request):
        if self.revoked or request.match_info["token"] != TOKEN:
            return self.refuse(401, f"Unauthorized: {request.path}")
        result = await getattr(self, request.match_info["method"])(await request.json())
        if isinstance(result, web.Response):
            return result
        return web.json_response({"ok": True, "result": result})

    async def getMe(self, body):
        return {"id": ME, "username": "mybot"}

    async def getFile(self, body):
        return {"file_path": body["file_id"]}

    async def sendChatAction(self, body):
        self.signs += 1

    async def answerCallbackQuery(self, body):
        self.acked.add(body["callback_query_id"])

    async def setWebhook(self, body):
        self.check(re.fullmatch(r"[\w-]{1,256}", body["secret_token"], re.A), "the token's letters")
        self.hook = body

    async def deleteWebhook(self, body):
        self.hook = {}
        self.connections += 1

    async def getUpdates(self, body):
        self.check(not self.hook, "no polling while a webhook is set")
        for update in [*self.updates]:
            if update["update_id"] < body.get("offset", 0):
                self.updates.remove(update)
        self.poller = mine = object()
        while not (self.updates or self.broken):
            if self.poller is not mine:
                return self.refuse(409, "Conflict: terminated by other getUpdates request")
            await asyncio.sleep(0.01)
        if self.broken:
            self.broken = False
            return web.Response(status=502, text="<html>Bad Gateway</html>")
        return self.updates[:100]

    async def sendMessage(self, body):
        if status := self.fault():
            return self.refuse(
                status, "Scripted", **({"retry_after": 0.05} if status == 429 else {})
            )
        if body["chat_id"] == -77:
            return self.refuse(400, "Bad Request: upgraded", migrate_to_chat_id=-10077)
        text = body["text"]
        if body.get("parse_mode") == "HTML":
            if self.refuses_html:
                return self.refuse(400, "Bad Request: can't parse entities")
            try:
                tree = ElementTree.fromstring(f"<root>{text}</root>")
            except ElementTree.ParseError:
                self.check(False, f"markup must be escaped and balanced: {text}")
            self.check({node.tag for node in tree.iter()} <= _TAGS, "only the listed tags")
            text = "".join(tree.itertext())
        self.check(text.strip() and utf16(text) <= 4096, "text has 1 to 4,096 units")
        self.check(body["link_preview_options"]["is_disabled"], "no link previews")
        (row,) = body.get("reply_markup", {"inline_keyboard": [[]]})["inline_keyboard"]
        self.check(all(len(b["callback_data"].encode()) <= 64 for b in row), "64 bytes of data")
        sent = self.record(
            chat=str(body["chat_id"]),
            text=text,
            raw=body,
            thread=str(body.get("message_thread_id", "")),
            buttons={button["text"]: button["callback_data"] for button in row},
        )
        return {"message_id": int(sent.id)}
