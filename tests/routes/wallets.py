from tests.routes import MANAGER, Route

ROUTES = {"api:transfer-list": Route(MANAGER, "resource")}
