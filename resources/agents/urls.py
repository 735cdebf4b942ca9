from django.urls import path

from resources.agents import views

urlpatterns = [
    path("agents/", views.index, name="agents"),
    path("agents/+new/", views.edit, name="agent-new"),
    path("agents/<str:name>/", views.edit, name="agent"),
    path("agents/<str:name>/key/", views.new_key, name="agent-new-key"),
    path("agents/<str:name>/revoke/", views.revoke, name="agent-revoke-key"),
    path("agents/<str:name>/delete/", views.delete, name="agent-delete"),
]
