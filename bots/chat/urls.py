from django.urls import path

from bots.chat import views

urlpatterns = [path("bots/<str:slug>/", views.overview, name="bot")]
