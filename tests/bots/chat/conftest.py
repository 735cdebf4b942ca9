import pytest

from tests.bots.chat.client import Socket
from tests.support.cast import apply


@pytest.fixture
def connect():
    opened = []

    def open_socket(path, person=None, **headers):
        opened.append(Socket(path, person, **headers))
        return opened[-1]

    yield open_socket
    for each in opened:
        each.close()


@pytest.fixture
def chat(connect):
    """`chat(person, bot)` opens the console's socket."""
    return lambda person, bot: connect(f"/ws/{person.workspace.pk}/bots/{bot.slug}/chat/", person)


@pytest.fixture
def two_models(model):
    provider = model.provider
    provider["models"].append({"name": "other", "input_price": 1, "output_price": 2})
    apply({"providers": [provider]})
    return model
