from django.urls import path

from bots import views

urlpatterns = [
    path("bots/", views.index, name="bots"),
    path("bots/+new/", views.create, name="bot-new"),
    path("bots/<str:slug>/settings/", views.settings, name="bot-settings"),
]
