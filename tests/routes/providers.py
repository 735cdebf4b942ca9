from tests.routes import MANAGER, OURS, SECRET, Route
from tests.support.cast import apply


def stage(scene):
    scene["provider"] = f"{OURS}-llm"
    apply(
        {"providers": [{**scene["model"].provider, "name": scene["provider"], "api_key": SECRET}]}
    )


ROUTES = {
    "providers provider-new api:provider-list": Route(MANAGER),
    "provider provider-test provider-models provider-delete": Route(MANAGER, "provider"),
    "api:provider-detail api:provider-models api:provider-test api:provider-prices": Route(
        MANAGER, "provider"
    ),
}
