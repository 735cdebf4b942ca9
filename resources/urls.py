from django.urls import path

from resources.views import bindings, resources

urlpatterns = [
    path("resources/", resources.index, name="resources"),
    path("resources/+new/<str:kind>/", resources.create, name="resource-new"),
    path("resources/<str:name>/", resources.detail, name="resource"),
    path("resources/<str:name>/test/", resources.test, name="resource-test"),
    path("resources/<str:name>/tools/", resources.tools, name="resource-tools"),
    path("resources/<str:name>/scan/", resources.scan, name="resource-scan"),
    path("resources/<str:name>/pin/", resources.pin, name="resource-pin"),
    path("resources/<str:name>/delete/", resources.delete, name="resource-delete"),
    path("bots/<str:slug>/resources/", bindings.tab, name="bot-resources"),
    path("bots/<str:slug>/resources/new/", bindings.edit, name="binding-new"),
    path("bots/<str:slug>/resources/<int:pk>/", bindings.edit, name="binding"),
    path("bots/<str:slug>/resources/<int:pk>/delete/", bindings.unbind, name="binding-delete"),
]
