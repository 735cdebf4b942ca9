from django.urls import path

from monstrum.core import views

urlpatterns = [
    path("", views.home, name="home"),
    path("manifest/", views.manifest_page, name="manifest"),
]
