from tests.routes import MANAGER, Route

ROUTES = {"budgets api:budget-list api:budget-workspace": Route(MANAGER)}
