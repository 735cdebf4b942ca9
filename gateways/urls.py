from django.urls import include, path

from gateways import views

_gateway = [
    path("", views.edit, name="gateway"),
    path("test/", views.test, name="gateway-test"),
    path("switch/", views.switch, name="gateway-switch"),
    path("delete/", views.delete, name="gateway-delete"),
    path("state/", views.state, name="gateway-state"),
    path("people/", views.people, name="gateway-people"),
    path("chats/", views.chats, name="gateway-chats"),
    path("log/", views.log, name="gateway-log"),
    path("log/<int:pk>/resend/", views.resend, name="gateway-resend"),
    path("received/", views.received, name="gateway-received"),
]

urlpatterns = [
    path("bots/<str:slug>/channels/", views.index, name="bot-channels"),
    path("bots/<str:slug>/channels/+new/", views.add, name="gateway-new"),
    path("bots/<str:slug>/channels/<str:name>/", include(_gateway)),
    path("link/", views.link, name="link"),
    path("link/<int:pk>/delete/", views.unlink, name="link-delete"),
]
