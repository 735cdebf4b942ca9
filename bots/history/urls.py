from django.urls import path

from bots.history.views import approvals, tasks

urlpatterns = [
    path("bots/<str:slug>/history/", tasks.history, name="bot-history"),
    path("tasks/<uuid:pk>/", tasks.task, name="task"),
    path("tasks/<uuid:pk>/cancel/", tasks.cancel, name="task-cancel"),
    path("approvals/", approvals.index, name="approvals"),
    path("approvals/<uuid:pk>/", approvals.detail, name="approval"),
    path("approvals/<uuid:pk>/decide/", approvals.decide, name="approval-decide"),
]
