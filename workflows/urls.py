from django.urls import path

from workflows import views

urlpatterns = [
    path("workflows/", views.index, name="workflows"),
    path("workflows/+new/", views.create, name="workflow-new"),
    path("workflows/+runs/<uuid:pk>/", views.run, name="workflow-run"),
    path("workflows/+runs/<uuid:pk>/panel/", views.run_panel, name="workflow-run-panel"),
    path("workflows/+runs/<uuid:pk>/cancel/", views.cancel, name="workflow-run-cancel"),
    path("workflows/+runs/<uuid:pk>/retry/", views.retry, name="workflow-run-retry"),
    path("workflows/+runs/<uuid:pk>/<uuid:step>/", views.decide, name="workflow-decide"),
    path("workflows/<str:name>/", views.overview, name="workflow"),
    path("workflows/<str:name>/edit/", views.editor, name="workflow-editor"),
    path("workflows/<str:name>/status/", views.set_status, name="workflow-status"),
    path("workflows/<str:name>/webhook/", views.webhook, name="workflow-webhook"),
    path("workflows/<str:name>/delete/", views.delete, name="workflow-delete"),
    path("bots/<str:slug>/workflows/", views.bot_tab, name="bot-workflows"),
    path("hooks/workflows/<int:pk>/", views.receive, name="workflow-hook"),
]
