from django.urls import path

from monstrum.providers import views

urlpatterns = [
    path("providers/", views.index, name="providers"),
    path("providers/+new/", views.edit, name="provider-new"),
    path("providers/<str:name>/", views.edit, name="provider"),
    path("providers/<str:name>/test/", views.test, name="provider-test"),
    path("providers/<str:name>/models/", views.fetch_models, name="provider-models"),
    path("providers/<str:name>/delete/", views.delete, name="provider-delete"),
]
