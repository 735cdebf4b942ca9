from django.urls import path

from resources.subagents import views

urlpatterns = [
    path("subagents/", views.index, name="subagents"),
    path("subagents/+new/", views.edit, name="subagent-new"),
    path("subagents/<str:name>/", views.edit, name="subagent"),
    path("subagents/<str:name>/delete/", views.delete, name="subagent-delete"),
    path("bots/<str:slug>/subagents/", views.pick, name="bot-subagents"),
]
