from django.urls import path

from resources.tickets import views

urlpatterns = [
    path("tickets/", views.index, name="tickets"),
    path("tickets/+new/", views.edit, name="ticket-new"),
    path("tickets/<int:pk>/", views.edit, name="ticket"),
    path("tickets/<int:pk>/delete/", views.delete, name="ticket-delete"),
]
