"""The Flower apps. They carry bytes, and decide nothing."""

import os
from collections.abc import Callable, Iterable

import httpx
from flwr.app import ConfigRecord, Context, Error, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from coprime_ledger.errors import CoprimeError, Refused, Unavailable
from coprime_node.flower.carrier import Answers, printable

RECORD, FIELD = "coprime", "bytes"
REFUSED = 100
ROUND_SECONDS = 3600.0
SOCKET_VARIABLE, SOCKET_PATH = "COPRIME_SOCKET", "/study"


def client_app(answer: Callable[[bytes], bytes]) -> ClientApp:
    """A custodian's app: it passes each request to `answer`."""
    app = ClientApp()

    @app.train()
    def train(message: Message, _context: Context) -> Message:
        try:
            return Message(_content(answer(_payload(message.content))), reply_to=message)
        except CoprimeError as error:
            return Message(Error(REFUSED, str(error)), reply_to=message)

    return app


def _ask_daemon(request: bytes) -> bytes:
    transport = httpx.HTTPTransport(uds=os.environ[SOCKET_VARIABLE])
    try:
        with httpx.Client(transport=transport, timeout=ROUND_SECONDS, trust_env=False) as daemon:
            response = daemon.post(f"http://daemon{SOCKET_PATH}", content=request)
    except httpx.HTTPError:
        raise Unavailable("A custodian's relay cannot reach its daemon.") from None
    if not response.is_success:
        raise Refused(response.text)
    return response.content


client = client_app(_ask_daemon)
server = ServerApp()


@server.main()
def _one_round(grid: Grid, context: Context) -> None:
    request = bytes.fromhex(str(context.run_config["request"]))
    wanted = set(map(int, str(context.run_config["nodes"]).split()))
    nodes = [node for node in grid.get_node_ids() if node in wanted]
    asked = [Message(_content(request), node, MessageType.TRAIN) for node in nodes]
    answered = list(grid.send_and_receive(asked, timeout=ROUND_SECONDS)) if asked else []
    replies = [_payload(message.content) for message in answered if message.has_content()]
    errors = [printable(message.error.reason) for message in answered if message.has_error()]
    context.state = RecordDict({RECORD: ConfigRecord({"replies": replies, "errors": errors})})


def run_config(request: bytes, nodes: Iterable[int]) -> dict[str, bool | float | int | str]:
    """What `server` needs for one round."""
    return {"request": request.hex(), "nodes": " ".join(map(str, nodes))}


def run_round(grid: Grid, context: Context) -> Answers:
    server(grid, context)
    return Answers.model_validate(dict(context.state.config_records[RECORD]))


def _content(payload: bytes) -> RecordDict:
    return RecordDict({RECORD: ConfigRecord({FIELD: payload})})


def _payload(content: RecordDict) -> bytes:
    payload = content.config_records.get(RECORD, ConfigRecord()).get(FIELD)
    return payload if isinstance(payload, bytes) else b""
