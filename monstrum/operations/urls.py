from django.urls import path

from monstrum.operations import views

urlpatterns = [
    path("healthz", views.alive, name="health"),
    path("readyz", views.ready, name="ready"),
    path("metrics", views.metrics, name="metrics"),
]
