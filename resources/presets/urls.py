from django.urls import path

from resources.presets import views

urlpatterns = [
    path("bots/<str:slug>/tools/", views.pick_tools, name="bot-tools"),
    path("bot-templates/<str:key>/", views.from_template, name="bot-template"),
    path("develop/", views.develop_session, name="develop"),
]
