from tests.routes import MEMBER, Route

_LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ROUTES = {"^mcp/(?P<slug>[^/]+)/?$": Route(MEMBER, path="/mcp/{bot}", body=_LIST)}
