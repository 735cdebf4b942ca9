from tests.routes import ANYONE, NOBODY, Route

ROUTES = {"health ready": Route(ANYONE), "metrics": Route(NOBODY)}
