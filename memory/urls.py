from django.urls import path

from memory.views import entries, knowledge

urlpatterns = [
    path("bots/<str:slug>/memory/", entries.tab, name="bot-memory"),
    path("bots/<str:slug>/memory/new/", entries.edit, name="memory-new"),
    path("bots/<str:slug>/memory/clear/", entries.clear, name="memory-clear"),
    path("bots/<str:slug>/memory/export/", entries.export, name="memory-export"),
    path("bots/<str:slug>/memory/import/", entries.bring_in, name="memory-import"),
    path("bots/<str:slug>/memory/settings/", entries.settings, name="memory-settings"),
    path("bots/<str:slug>/memory/<int:pk>/", entries.edit, name="memory"),
    path("bots/<str:slug>/memory/<int:pk>/review/", entries.review, name="memory-review"),
    path("bots/<str:slug>/memory/<int:pk>/delete/", entries.delete, name="memory-delete"),
    path("bots/<str:slug>/memory/<int:pk>/restore/", entries.restore, name="memory-restore"),
    path("resources/<str:name>/documents/", knowledge.documents, name="documents"),
    path("resources/<str:name>/documents/upload/", knowledge.upload, name="documents-upload"),
    path("resources/<str:name>/documents/sync/", knowledge.sync, name="documents-sync"),
    path("resources/<str:name>/documents/search/", knowledge.search, name="documents-search"),
    path("documents/<int:pk>/", knowledge.document, name="document"),
    path("documents/<int:pk>/download/", knowledge.download, name="document-download"),
    path("documents/<int:pk>/delete/", knowledge.delete, name="document-delete"),
    path("embeddings/", knowledge.embeddings, name="embeddings"),
    path("embeddings/again/", knowledge.embed_again, name="embeddings-again"),
]
