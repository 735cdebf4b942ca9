from django.urls import path

from bots.prompts import views

urlpatterns = [
    path("prompts/", views.workspace_templates, name="prompts"),
    path("bots/<str:slug>/prompts/", views.bot_templates, name="bot-prompts"),
    path("bots/<str:slug>/skills/", views.select_skills, name="bot-skills"),
    path("skills/", views.skill_list, name="skills"),
    path("skills/+new/", views.edit_skill, name="skill-new"),
    path("skills/+upload/", views.upload_skill, name="skill-upload"),
    path("skills/<str:name>/", views.edit_skill, name="skill"),
    path("skills/<str:name>/download/", views.download_skill, name="skill-download"),
    path("skills/<str:name>/delete/", views.delete_skill, name="skill-delete"),
]
