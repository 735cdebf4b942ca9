from django.urls import path

from resources.repositories import views

urlpatterns = [path("conversations/<uuid:pk>/changes/", views.review, name="changes")]
