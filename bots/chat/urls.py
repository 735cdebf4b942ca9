from django.urls import path

from bots.chat import views
from bots.chat.embed import views as embed

urlpatterns = [
    path("bots/<str:slug>/", views.overview, name="bot"),
    path("chat/", views.index, name="chats"),
    path("chat/new/", views.choose, name="chat-choose"),
    path("chat/new/<str:slug>/", views.new, name="chat-new"),
    path("chat/<uuid:pk>/", views.conversation, name="chat"),
    path("chat/<uuid:pk>/rename/", views.rename, name="chat-rename"),
    path("chat/<uuid:pk>/end/", views.end, name="chat-end"),
    path("chat/<uuid:pk>/delete/", views.delete, name="chat-delete"),
    path("chat/<uuid:pk>/images/<uuid:task>/<int:number>/", views.image, name="chat-image"),
    path("chat/<uuid:pk>/share/", views.share, name="chat-share"),
    path("chat/shares/", views.share_list, name="chat-shares"),
    path("chat/shares/<uuid:pk>/revoke/", views.revoke, name="chat-share-revoke"),
    path("share/<str:token>/", views.shared, name="shared"),
    path("bots/<str:slug>/embed/", embed.tab, name="bot-embed"),
    path("bots/<str:slug>/embed/preview/", embed.preview, name="bot-embed-preview"),
    path("bots/<str:slug>/embed/new-address/", embed.change_address, name="bot-embed-address"),
    path("embed/<str:key>/", embed.page, name="embed"),
    path("embed/<str:key>/widget.js", embed.widget, name="embed-widget"),
]
