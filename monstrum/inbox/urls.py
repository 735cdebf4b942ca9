from django.urls import path

from monstrum.inbox import views

urlpatterns = [
    path("inbox/", views.index, name="inbox"),
    path("inbox/read/", views.read, name="inbox-read"),
]
