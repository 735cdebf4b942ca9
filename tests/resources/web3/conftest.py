"""A real EVM node on loopback, behind a relay that records requests and can spoil them."""

import json
import secrets
import subprocess
import urllib.request
from pathlib import Path

import pytest
from aiohttp import web

from monstrum.core import outbound
from tests.support.cast import apply
from tests.support.helpers import WebApp, eventually, free_port, listening, program

RPC_KEY = "node-key-0123456789"


@pytest.fixture(scope="session")
def anvil():
    port = free_port()
    command = [program("anvil"), "--host", "127.0.0.1", "--port", str(port), "--silent"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: listening(port), 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="session")
def token_code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solc")
    command = [program("solcjs"), "--bin", "Token.sol", "-o", folder]
    subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
    return next(folder.glob("*.bin")).read_text()


class Chain:
    """A new account with 10 ETH, and two empty ones."""

    def __init__(self, node):
        from resources.types.web3.accounts import Account

        self.node, self.key, self.requests = node, secrets.token_hex(32), []
        self.address = Account.from_key(self.key).address
        self.payee, self.other = Account.create().address, Account.create().address
        self.spoil = {}  # By method: "refuse" it, or "lose" the answer.
        self.rpc("anvil_setBalance", self.address, hex(10 * 10**18))
        routes = web.Application()
        routes.router.add_post(f"/{RPC_KEY}", self._relay)
        self.relay = WebApp(routes)

    def rpc(self, method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        request = urllib.request.Request(
            self.node, body.encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)["result"]

    def wei(self, address):
        return int(self.rpc("eth_getBalance", address, "latest"), 16)

    def deploy(self, code):
        self.rpc("anvil_impersonateAccount", self.address)
        sent = self.rpc("eth_sendTransaction", {"from": self.address, "data": f"0x{code}"})
        return eventually(lambda: self.rpc("eth_getTransactionReceipt", sent))["contractAddress"]

    def resource(self, **config):
        return {
            "name": "wallet",
            "type": "web3",
            "config": {"rpc_url": self.relay.url, "chain_id": 31337, **config},
            "credentials": [
                {"name": "key", "secret": {"private_key": f"0x{self.key}", "rpc_key": RPC_KEY}}
            ],
        }

    def configure(self, **config):
        apply({"resources": [self.resource(**config)]})

    async def _relay(self, request):
        self.requests.append(body := await request.json())
        fault = self.spoil.pop(body["method"], None)
        if fault == "refuse":
            return web.json_response({"jsonrpc": "2.0", "error": {"message": "txpool is full"}})
        reach = outbound.TYPED_BY_ADMINISTRATOR
        reply = await outbound.fetch("POST", self.node, reach=reach, json=body)
        return web.Response(status=504) if fault == "lose" else web.Response(body=reply.body)


@pytest.fixture
def chain(anvil):
    made = Chain(anvil)
    made.configure()
    yield made
    made.relay.close()
