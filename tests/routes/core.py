from tests.routes import ANYONE, MANAGER, MEMBER, Route

ROUTES = {
    "api-schema": Route(ANYONE),
    "home": Route(MEMBER),
    "manifest api:manifest-apply api:manifest-export": Route(MANAGER),
}
