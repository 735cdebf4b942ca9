from django.urls import path

from bots.schedules import views

urlpatterns = [
    path("schedules/preview/", views.preview, name="schedule-preview"),
    path("bots/<str:slug>/schedules/", views.tab, name="bot-schedules"),
    path("bots/<str:slug>/schedules/+new/", views.edit, name="schedule-new"),
    path("bots/<str:slug>/schedules/<int:pk>/", views.history, name="schedule"),
    path("bots/<str:slug>/schedules/<int:pk>/edit/", views.edit, name="schedule-edit"),
    path("bots/<str:slug>/schedules/<int:pk>/toggle/", views.toggle, name="schedule-toggle"),
    path("bots/<str:slug>/schedules/<int:pk>/run/", views.run, name="schedule-run"),
    path("bots/<str:slug>/schedules/<int:pk>/delete/", views.delete, name="schedule-delete"),
]
