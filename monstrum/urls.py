"""Each app brings `urls.urlpatterns` for the console and `api.router` for the API."""

from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView

from monstrum.core.plugins import from_apps

api = [url for router in from_apps("api", "router") for url in router.urls]

urlpatterns = [
    path("api/v1/", include((api, "api"))),
    path("api/schema/", SpectacularAPIView.as_view(), name="api-schema"),
    *(url for patterns in from_apps("urls", "urlpatterns") for url in patterns),
]
