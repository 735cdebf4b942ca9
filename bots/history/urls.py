from django.urls import path

from bots.history import views

urlpatterns = [
    path("bots/<str:slug>/history/", views.history, name="bot-history"),
    path("tasks/<uuid:pk>/", views.task, name="task"),
    path("tasks/<uuid:pk>/cancel/", views.cancel, name="task-cancel"),
]
