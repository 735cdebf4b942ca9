from bots.tools import Output, ToolError
from monstrum.core import outbound, schema
from resources.scopes.arguments import Arguments
from resources.types import Operation, ResourceType, arguments


class Config(schema.Schema):
    url = schema.Address(label="URL of the server")


class Credential(schema.Schema):
    token = schema.Secret(required=True)


class Ntfy(ResourceType):
    key = "ntfy"
    label = "ntfy"
    description = "Send push notifications."
    config = Config
    credential = Credential
    needs_credential = True
    destination = ("url",)
    scopes = (Arguments(),)

    def operations(self, resource):
        text = {"type": "string"}
        takes = arguments(["topic", "message"], topic=text, message=text)
        return [Operation("publish", "Notify the subscribers of a topic.", takes)]

    async def test(self, resource, secret):
        await self.request("GET", "/v1/health", resource, secret)
        return "The server answers."

    async def execute(self, call, resource, secret):
        return Output(await self.request("POST", "/", resource, secret, json=call.arguments))

    async def request(self, method, path, resource, secret, **body):
        try:
            reply = await outbound.fetch(
                method,
                resource.config["url"].rstrip("/") + path,
                reach=outbound.TYPED_BY_ADMINISTRATOR,
                headers={"Authorization": f"Bearer {secret['token']}"},
                **body,
            )
        except outbound.OutboundError as error:
            raise ToolError(str(error)) from None
        if reply.status != 200:
            raise ToolError(f"The server answered with status {reply.status}.")
        return reply.text


TYPE = Ntfy()
