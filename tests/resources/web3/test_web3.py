import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from bots.history.access import timeline
from bots.tools import alias
from monstrum.audit.models import Entry
from monstrum.core.errors import Invalid
from resources.models import Binding
from resources.wallets.models import Transfer
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, export, make_bot, settled
from tests.support.helpers import eventually, free_port
from tests.support.model import call

SEND = alias("wallet", "transfer.send")


def binding(chain, *limits, **more):
    scope = {"recipients": [chain.payee.lower()], "limits": [*limits]}
    return {"resource": "wallet", "scope": scope, **more}


def bound(chain, *limits, **more):
    return make_bot(bindings=[binding(chain, *limits, **more)])


@pytest.fixture
def use(owner, model):
    """One call, with no model, in a conversation that holds outside text."""

    def run(bot, operation, **arguments):
        task = owner.ask(bot, call=(alias("wallet", operation), arguments), tainted=True)
        return task.output or task.error or task.status

    return run


def test_amounts_are_exact_and_the_key_stays_in_the_executor(use, chain):
    bot = bound(chain)
    said = use(bot, "transfer.send", to=chain.payee, amount="1.000000000000000001")
    assert said.startswith("Confirmed: 1.000000000000000001 ETH")
    assert chain.wei(chain.payee) == 10**18 + 1
    assert use(bot, "balance.get", address=chain.payee).endswith("holds 1.000000000000000001 ETH.")
    assert use(bot, "balance.get").startswith(f"{chain.address} holds 8.99")
    found = json.loads(use(bot, "transaction.get", hash=re.search("0x[0-9a-f]{64}", said)[0]))
    assert (found["status"], found["value"]) == ("confirmed", "1.000000000000000001 ETH")
    assert chain.key not in f"{chain.requests} {export()} {[*Entry.objects.values_list('payload')]}"


def test_transfers_are_listed_newest_first(owner, outsider, use, chain):
    bot, url = bound(chain), "/api/v1/resources/wallet/transfers/"
    for amount in ("0.1", "1.000000000000000001"):
        said = use(bot, "transfer.send", to=chain.payee, amount=amount)
    last, first = owner.api.get(url).json()["results"]
    assert (first["amount"], last["amount"]) == ("0.1", "1.000000000000000001")
    assert (last["sender"], last["recipient"]) == (chain.address, chain.payee)
    assert last["state"] == "confirmed" and last["hash"] in said
    assert outsider.api.get(url).status_code == 404


def test_denial_offers_a_recipient_but_never_a_new_allowance(owner, use, chain):
    def offer(bot, to):
        task = owner.ask(bot, call=(SEND, {"to": to, "amount": "1"}))
        denial = timeline(task).get(action="tool.denied")
        return owner.api.get(f"/api/v1/tasks/{task.pk}/denials/{denial.pk}/rule/")

    assert offer(make_bot(), chain.payee).status_code == 409
    bot = bound(chain, limit := {"asset": "ETH", "per_day": "1"})
    widened = offer(bot, chain.other).json()["after"]["scope"]
    assert widened == {"recipients": [chain.payee, chain.other], "limits": [limit]}
    assert "Confirmed" in use(bot, "transfer.send", to=chain.payee, amount="1")
    assert "new allowance" in offer(bot, chain.payee).text


def test_tokens_are_read_and_sent(use, chain, token_code):
    token = chain.deploy(token_code)
    chain.configure(tokens=[{"symbol": "USD", "address": token, "decimals": 6}])
    bot = bound(chain, {"asset": "usd", "per_day": 5000})
    assert "Confirmed" in use(bot, "transfer.send", to=chain.payee, amount="0.1", token=token)
    assert use(bot, "token.balance", token="USD").endswith("holds 999.9 USD.")
    send = {"to": chain.payee, "token": "usd"}
    assert "6 decimal places" in use(bot, "transfer.send", amount="0.0000001", **send)
    assert "refuses this transfer" in use(bot, "transfer.send", amount="1000", **send)
    assert "do not list ETH" in use(bot, "transfer.send", to=chain.payee, amount="1")

    read = {"address": token, "function": "sum(uint[], bytes2)", "returns": ["uint256", "bytes2"]}
    total = use(bot, "contract.read", arguments=[[str(2**200), 1], "0xbeef"], **read)
    assert json.loads(total) == [str(2**200 + 1), "0xbeef"]
    assert "do not fit" in use(bot, "contract.read", arguments=[1], **read)
    assert "returned nothing" in use(bot, "token.balance", token=chain.other)

    chain.configure(tokens=[{"symbol": "USD", "address": token, "decimals": 18}])
    assert "has 6 decimal places, but" in use(bot, "transfer.send", amount="0.000000001", **send)
    assert Transfer.objects.count() == 1


def test_what_the_rules_do_not_allow_is_denied_before_the_node_hears_of_it(use, chain):
    bot = bound(chain, {"asset": "ETH", "per_call": 0.1})
    typo = re.sub("[a-f]", lambda match: match[0].upper(), chain.payee[2:], count=1)
    for arguments, reason in [
        ({"to": chain.other}, "not an allowed recipient"),
        ({"to": f"0x{typo}"}, "checksum"),
        ({"to": "0x" + "0" * 40}, "zero address"),
        ({"amount": "0.100000000000000001"}, "limit of 0.1 for one transfer"),
        ({"amount": "0"}, "above zero"),
        ({"amount": "-1"}, "do not fit"),
        ({"amount": 0.1}, "do not fit"),
        ({"token": chain.other}, "can send only ETH"),
    ]:
        said = use(bot, "transfer.send", **{"to": chain.payee, "amount": "0.1", **arguments})
        assert said.startswith("Denied") and reason in said, said
    assert not [each for each in chain.requests if "Transaction" in each["method"]]


def test_without_recipients_each_transfer_asks_whatever_the_binding_says(owner, model, chain):
    bot = make_bot(bindings=[{"resource": "wallet", "approval": "never"}])
    model.script(call(SEND, to=chain.other, amount="1"))
    task = owner.ask(bot)
    assert (task.status, chain.wei(chain.other)) == ("waiting", 0)
    approval = task.approvals.get()
    assert not approval.waivable
    owner.api.post(f"/api/v1/approvals/{approval.pk}/approve/")
    assert (settled(task).status, chain.wei(chain.other)) == ("completed", 10**18)


def test_concurrent_transfers_get_distinct_nonces_and_share_the_days_limit(
    owner, model, use, chain
):
    bot = bound(chain, {"asset": "ETH", "per_day": "0.5"})
    model.script([call(SEND, to=chain.payee, amount="0.1")] * 8)
    owner.ask(bot)
    assert chain.wei(chain.payee) == 5 * 10**17
    assert sorted(Transfer.objects.values_list("nonce", flat=True)) == [0, 1, 2, 3, 4]
    assert sum("0 is left" in text for text in model.results()) == 3

    bot = bound(chain, {"asset": "ETH", "per_day": "0.55"})  # An edit does not restart the count.
    assert "0.05 is left" in use(bot, "transfer.send", to=chain.payee, amount="0.1")
    Transfer.objects.update(created_at=timezone.now() - timedelta(hours=24, seconds=1))
    assert "Confirmed" in use(bot, "transfer.send", to=chain.payee, amount="0.1")


def test_callers_daily_limit_holds_for_the_bot_that_it_delegates_to(owner, model, chain):
    entry = {"resource": "wallet", "scope": {"limits": [{"asset": "ETH", "per_day": "0.2"}]}}
    apply(
        {
            "resources": [{"name": "payer", "type": "bot", "config": {"bot": "payer"}}],
            "bots": [
                {"name": "Payer", "bindings": [binding(chain, {"asset": "ETH", "per_day": 5})]}
            ],
        }
    )
    bot = make_bot(bindings=[{"resource": "payer", "scope": {"delegate": [entry]}}])
    model.script(
        call("bot_delegate", instruction="Pay."), [call(SEND, to=chain.payee, amount="0.1")] * 4
    )
    task = owner.submit(bot)
    eventually(lambda: settled(task).status == "completed", 90)
    assert chain.wei(chain.payee) == 2 * 10**17


def test_refused_transfer_frees_its_amount_and_an_unanswered_one_does_not(use, chain):
    bot, send = bound(chain, {"asset": "ETH", "per_day": 1}), {"to": chain.payee, "amount": "1"}
    chain.spoil = {"eth_sendRawTransaction": "refuse"}
    assert "Nothing was sent" in use(bot, "transfer.send", **send)
    chain.spoil = {"eth_sendRawTransaction": "lose", "eth_getTransactionReceipt": "lose"}
    assert use(bot, "transfer.send", **send).startswith("Outcome unknown")
    assert "0 is left" in use(bot, "transfer.send", **send)
    assert chain.wei(chain.payee) == 10**18
    assert [*Transfer.objects.values_list("state", "nonce")] == [("unknown", 0), ("rejected", 0)]


def test_fees_and_the_chain_are_checked(owner, use, chain):
    bot = bound(chain)
    assert f"{chain.address} holds 10 ETH" in owner.api.post("/api/v1/resources/wallet/test/").text
    chain.configure(max_fees_per_day="0.000000001")
    assert "for fees in 24 hours" in use(bot, "transfer.send", to=chain.payee, amount="1")
    chain.configure(chain_id=1)
    assert "is on chain 31337" in use(bot, "transfer.send", to=chain.payee, amount="1")
    assert chain.wei(chain.payee) == 0


def test_settings_are_checked_and_survive_an_export(model, chain):
    twice = [{"symbol": name, "address": chain.other, "decimals": 6} for name in ("A", "B")]
    with pytest.raises(Invalid, match="of its own"):
        chain.configure(tokens=twice)
    with pytest.raises(Invalid, match="in quotes"):
        make_bot(bindings=[{"resource": "wallet", "scope": {"recipients": [int(chain.payee, 16)]}}])
    with pytest.raises(Invalid, match="whole units"):
        bound(chain, {"asset": "ETH", "per_day": "1,5"})
    chain.configure(tokens=twice[:1])
    bot = bound(chain, {"asset": "ETH", "per_call": 0, "per_day": 1e-07})
    limits = Binding.objects.get(bot=bot).scope["limits"]
    assert limits == [{"asset": "ETH", "per_call": "0", "per_day": "0.0000001"}]
    assert apply(export()).changes == []


def test_days_limit_and_nonces_hold_across_processes(installation, model_server, chain):
    bot = {"name": "Ops", "bindings": [binding(chain, {"asset": "ETH", "per_day": "0.6"})]}
    installation.apply(
        {"providers": [model_server.provider], "resources": [chain.resource()], "bots": [bot]}
    )
    installation.sign_up()
    installation.up()
    installation.spawn("web", "--port", str(second := free_port()), until="is ready")

    def send(port):
        params = {"name": "transfer.send", "arguments": {"to": chain.payee, "amount": "0.1"}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {
            "Authorization": f"Bearer {installation.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        url = f"http://127.0.0.1:{port}/mcp/ops"
        with urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers)
        ) as reply:
            return reply.read().decode()

    with ThreadPoolExecutor(10) as pool:
        said = [*pool.map(send, [installation.port, second] * 5)]
    assert sum("Confirmed" in text for text in said) == 6, said
    assert chain.wei(chain.payee) == 6 * 10**17


def test_limits_are_entered_in_the_console_and_transfers_are_listed(owner, bot, use, chain, browse):
    page = browse(owner)
    page.goto("/bots/ops/resources/new/?resource=wallet")
    page.get_by_label("Allowed recipients").fill(f" {chain.payee.lower()} \n")
    page.get_by_label("Most in 24 hours").fill("0.25")
    page.get_by_role("button", name="Confirm").first.click()
    page.get_by_text("Choose an asset in each row").wait_for()
    page.locator("[name='scope.limits[0].asset']").select_option("ETH")
    shot(page, "web3-binding")
    assert_accessible(page)
    page.get_by_role("button", name="Confirm").first.click()
    page.get_by_text("at most 0.25 in 24 hours").first.wait_for()
    assert "Confirmed" in use(bot, "transfer.send", to=chain.payee, amount="0.25")
    page.goto("/resources/wallet/")
    page.get_by_role("cell", name="0.25 ETH").wait_for()
    shot(page, "web3-resource")
    assert_accessible(page)
    for kind in ("web", "http"):
        page.goto(f"/resources/+new/{kind}/")
        shot(page, f"{kind}-new")
        assert_accessible(page)
