"""An embedding provider and a web site on loopback, and short ways to teach a bot."""

import json

import pytest
from aiohttp import web

from bots.history.models import Task
from bots.runtime import conversations
from memory import services
from memory.knowledge import services as knowledge
from memory.models import Document, Embedder
from memory.retrieval import embedding
from monstrum.core import loop, work
from resources.models import Resource
from tests.support.cast import apply, make_bot, settled
from tests.support.helpers import WebApp, eventually

# Words in one group mean the same, so meaning can be told apart from keywords.
MEANINGS = [("car", "automobile"), ("doctor", "physician"), ("holiday", "vacation")]


class Embeddings:
    """The model "wide" orders its dimensions the other way round, and has one more."""

    def __init__(self):
        self.requests, self.status, self.longest = [], 200, 10_000
        app = web.Application()
        app.router.add_post("/v1/embeddings", self._answer)
        self.app = WebApp(app)

    async def _answer(self, request):
        self.requests.append(body := await request.json())
        if self.status != 200:
            return web.json_response({"error": {"message": "down"}}, status=self.status)
        if max(map(len, body["input"])) > self.longest:
            return web.json_response({"error": {"message": "input is too long"}}, status=400)
        data = []
        for index, text in enumerate(body["input"]):
            vector = [float(any(word in text.lower() for word in group)) for group in MEANINGS]
            vector.append(float(not any(vector)))
            vector = [*reversed(vector), 0] if body["model"] == "wide" else vector
            data.insert(0, {"index": index, "embedding": vector})
        return web.json_response({"data": data, "usage": {"prompt_tokens": 1000}})

    def catch_up(self):
        def done():
            loop.call(work.sweep())
            embedder = Embedder.objects.get()
            behind = any(rows.exists() for rows in embedding.waiting(embedder))
            return embedder.lease_until is None and (embedder.error or not behind)

        eventually(done)


@pytest.fixture
def embeddings(model):
    served = Embeddings()
    models = [{"name": name, "input_price": 1, "output_price": 0} for name in ("small", "wide")]
    provider = {"kind": "openai-compatible", "base_url": f"{served.app.url}/v1", "models": models}
    apply(
        {
            "providers": [{"name": "vectors", **provider}],
            "embeddings": {"provider": "vectors", "model": "small"},
        }
    )
    yield served
    served.app.close()


@pytest.fixture
def site():
    """`site.pages[path]` is the arguments of a response. `site.asked` lists the paths fetched."""

    async def answer(request):
        served.asked.append(request.path)
        return web.Response(**served.pages.get(request.path, {"status": 404}))

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    served = WebApp(app)
    served.pages, served.asked = {}, []
    yield served
    served.close()


@pytest.fixture
def learner(model):
    return make_bot(auto_memory=True)


@pytest.fixture
def add(owner):
    def add_entry(bot, content, **fields):
        data = {"content": content, **fields}
        return services.save(actor=owner.actor, bot=bot, memory=None, data=data)

    return add_entry


@pytest.fixture
def extracted():
    """Wait for every extraction, and return their tasks, oldest first."""
    return lambda: [settled(task) for task in Task.objects.filter(source="memory").order_by("id")]


@pytest.fixture
def teach(model, extracted):
    """Have one conversation and end it. `reply` is the extractor's, or the facts that it adds."""

    def converse(person, bot, reply, conversation=None, kind="session", said="Note it.", **options):
        conversation = conversation or conversations.start(
            actor=person.actor, bot=bot, source="chat", kind=kind
        )
        person.ask(bot, said, conversation=conversation, **{"source": "chat", **options})
        if isinstance(reply, list):
            reply = {"add": [{"content": fact} for fact in reply]}
        model.script(json.dumps(reply) if isinstance(reply, dict) else reply)
        conversations.end(actor=person.actor, conversation=conversation)
        if not hasattr(reply, "release"):
            extracted()
            model.queue.clear()
        return conversation

    return converse


@pytest.fixture
def handbook(model):
    apply({"resources": [{"name": "handbook", "type": "knowledge"}]})
    return Resource.objects.get(name="handbook")


@pytest.fixture
def indexed():
    def wait():
        eventually(lambda: not Document.objects.filter(status__in=["pending", "indexing"]), 90)
        return {document.name: document for document in Document.objects.all()}

    return wait


@pytest.fixture
def shelve(handbook, indexed):
    def store(name, text):
        knowledge.store(handbook, name, "markdown", text.encode())
        return indexed()[name]

    return store


@pytest.fixture
def pdf():
    """A PDF with one line of text on each page."""

    def make(*pages):
        kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
        objects = [
            "<< /Type /Catalog /Pages 2 0 R >>",
            f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
            "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        ]
        for number, text in enumerate(pages):
            drawn = f"BT /F 12 Tf 72 720 Td ({text}) Tj ET" if text else "0 0 99 99 re f"
            objects += [
                "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] "
                f"/Resources << /Font << /F 3 0 R >> >> /Contents {5 + 2 * number} 0 R >>",
                f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream",
            ]
        body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
        for number, each in enumerate(objects, 1):
            table += f"{len(body):010} 00000 n \n"
            body += f"{number} 0 obj\n{each}\nendobj\n"
        size = len(objects) + 1
        trailer = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
        return f"{body}xref\n0 {size}\n{table}{trailer}".encode()

    return make
