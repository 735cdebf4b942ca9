from tests.routes import MANAGER, NOBODY, Route

ROUTES = {
    "changes api:change-list": Route(MANAGER, "chat"),
    "api:change-push": Route(NOBODY, "chat resource"),  # The staged chat has changed nothing.
}
