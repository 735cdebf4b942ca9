from django.urls import path

from bots import views

urlpatterns = [
    path("bots/", views.index, name="bots"),
    path("bots/+new/", views.create, name="bot-new"),
    path("bots/<str:slug>/settings/", views.settings, name="bot-settings"),
    path("bots/<str:slug>/set-status/", views.set_status, name="bot-set-status"),
    path("bots/<str:slug>/clone/", views.clone, name="bot-clone"),
    path("bots/<str:slug>/delete/", views.delete, name="bot-delete"),
    path("bots/<str:slug>/versions/", views.version_list, name="bot-versions"),
    path("bots/<str:slug>/versions/<int:number>/", views.version, name="bot-version"),
    path("bots/<str:slug>/versions/<int:number>/rollback/", views.roll_back, name="bot-rollback"),
    path("bot-groups/+new/", views.save_group, name="bot-group-new"),
    path("bot-groups/<int:pk>/", views.save_group, name="bot-group"),
    path("bot-groups/<int:pk>/delete/", views.delete_group, name="bot-group-delete"),
]
