"""The Flower apps. They carry bytes, and decide nothing."""

import os

# Flower reads these when it is imported, and otherwise calls its makers' servers.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

from collections.abc import Callable

from flwr.app import ConfigRecord, Context, Error, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from coprime_ledger.errors import CoprimeError
from coprime_node.node import Answers
from coprime_node.studies.gate import NoPart

RECORD, FIELD = "coprime", "bytes"
REFUSED = 100
MAX_ERROR = 500
ROUND_SECONDS = 3600.0


def client_app(answer: Callable[[bytes], bytes]) -> ClientApp:
    """A custodian's app: it passes each request to `answer`."""
    app = ClientApp()

    @app.train()
    def train(message: Message, _context: Context) -> Message:
        try:
            return Message(_content(answer(_payload(message))), reply_to=message)
        except NoPart:
            return Message(RecordDict(), reply_to=message)
        except CoprimeError as error:
            return Message(Error(REFUSED, str(error)), reply_to=message)

    return app


def server_app(request: bytes, deliver: Callable[[Answers], object]) -> ServerApp:
    """A recipient's app. It asks every node, since only the ledger knows which is which."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, _context: Context) -> None:
        asked = [
            Message(_content(request), node, MessageType.TRAIN) for node in grid.get_node_ids()
        ]
        answered = list(grid.send_and_receive(asked, timeout=ROUND_SECONDS))
        replies = [_payload(message) for message in answered if message.has_content()]
        errors = [_printable(message.error.reason) for message in answered if message.has_error()]
        deliver(Answers(list(filter(None, replies)), errors))

    return app


def _content(payload: bytes) -> RecordDict:
    return RecordDict({RECORD: ConfigRecord({FIELD: payload})})


def _payload(message: Message) -> bytes:
    payload = message.content.config_records.get(RECORD, ConfigRecord()).get(FIELD)
    return payload if isinstance(payload, bytes) else b""


def _printable(text: str | None) -> str:
    return "".join(filter(str.isprintable, (text or "")[:MAX_ERROR]))
