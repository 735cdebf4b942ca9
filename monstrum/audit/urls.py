from django.urls import path

from monstrum.audit import views

urlpatterns = [path("audit/", views.index, name="audit")]
