from memory import services
from memory.models import Document, Original
from resources.models import Resource
from tests.routes import MANAGER, MEMBER, OURS, PRIVATE, Route
from tests.support.cast import apply


def stage(scene):
    mine = {"actor": scene["owner"].actor, "bot": scene["bot_row"], "memory": None}
    services.save(**mine, data={"content": OURS})
    memory = services.save(**mine, data={"content": PRIVATE, "scope": "person", "target": "owner"})
    apply({"resources": [{"name": f"{OURS}-handbook", "type": "knowledge"}]})
    handbook = Resource.objects.get(type="knowledge")
    document = Document.objects.create(
        resource=handbook, name=f"{PRIVATE}.txt", format="txt", status="ready"
    )
    Original.objects.create(document=document, data=PRIVATE.encode())
    scene.update(memory=memory.pk, handbook=handbook.name, document=document.pk)


ROUTES = {
    "bot-memory memory-new memory-export memory-import": Route(MEMBER, "bot"),
    "api:memory-list api:memory-export api:memory-bring-in": Route(MEMBER, "bot"),
    "memory-clear": Route(MANAGER, "bot", body={"whose": "all"}),
    "api:memory-clear": Route(MANAGER, "bot", body={"only_mine": False}),
    "memory-settings api:memory-policy": Route(MEMBER, "bot", write=MANAGER),
    "memory memory-review memory-delete memory-restore": Route(MANAGER, "bot memory"),
    "api:memory-detail api:memory-history api:memory-review api:memory-undo": Route(
        MANAGER, "bot memory"
    ),
    "documents documents-upload documents-sync documents-search": Route(MANAGER, "handbook"),
    "api:document-list api:document-search api:document-sync": Route(MANAGER, "handbook"),
    "api:document-upload": Route(MANAGER, "handbook", upload=True),
    "api:document-detail": Route(MANAGER, "handbook document"),
    "document document-download document-delete": Route(MANAGER, "document"),
    "embeddings embeddings-again api:embeddings api:embeddings-again": Route(MANAGER),
}
