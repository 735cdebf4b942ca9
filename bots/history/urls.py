from django.urls import path

from bots.history.views import approvals, dashboard, tasks

urlpatterns = [
    path("bots/<str:slug>/history/", tasks.history, name="bot-history"),
    path("tasks/<uuid:pk>/", tasks.task, name="task"),
    path("tasks/<uuid:pk>/cancel/", tasks.cancel, name="task-cancel"),
    path("tasks/<uuid:pk>/retry/", tasks.retry, name="task-retry"),
    path("tasks/<uuid:pk>/events/<int:seen>/<int:last>/", tasks.events, name="task-events"),
    path("tasks/<uuid:pk>/requests/<int:entry>/", tasks.model_request, name="task-request"),
    path("bots/<str:slug>/history/+new/", tasks.create, name="task-new"),
    path("bots/<str:slug>/figures/", dashboard.bot_figures, name="bot-figures"),
    path("dashboard/", dashboard.index, name="dashboard"),
    path("approvals/", approvals.index, name="approvals"),
    path("approvals/<uuid:pk>/", approvals.detail, name="approval"),
    path("approvals/<uuid:pk>/decide/", approvals.decide, name="approval-decide"),
]
