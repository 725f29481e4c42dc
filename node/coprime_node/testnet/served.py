"""`coprime testnet up`: the embedded testnet, with its chain on loopback for other processes."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import Unavailable
from coprime_ledger.terms import Role
from coprime_node.daemon import FAULTS
from coprime_node.service import logs
from coprime_node.service.processes import stop_signal
from coprime_node.service.servers import body_of, listening, serving
from coprime_node.settings import LOOPBACK
from coprime_node.testnet.embedded import Testnet
from coprime_node.testnet.layout import is_founded

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
LONGEST_PAUSE = 5
MAX_RPC_BODY = 1 << 20


def serve(folder: Path, members: Mapping[str, Role], ready: Callable[[], object]) -> None:
    """Found the testnet if it is new, and run it until SIGTERM or Ctrl-C."""
    stop, trouble = stop_signal(), logs.OnChange(log)
    if is_founded(folder):
        testnet = Testnet(folder, LONGEST_PAUSE)
    else:
        testnet = Testnet.create(folder, members, LONGEST_PAUSE)
    with closing(testnet):
        try:
            # The same port as before, so that commands which are waiting carry on.
            listener = listening(LOOPBACK, urlsplit(testnet.consortium.rpc).port or 0)
        except Unavailable:
            listener = listening(LOOPBACK, 0)
        with serving(json_rpc(testnet.chain), listener):
            testnet.publish(f"http://{LOOPBACK}:{listener.getsockname()[1]}")
            ready()
            busy = True
            while not stop.wait(0 if busy else POLL_SECONDS):
                busy = testnet.step()
                try:
                    testnet.adopt()
                    trouble.report("")
                except FAULTS as error:
                    trouble.report(str(error))


def json_rpc(chain: EmbeddedChain) -> Starlette:
    async def call(request: Request) -> Response:
        try:
            asked = json.loads(await body_of(request, MAX_RPC_BODY))
            answer = chain.make_request(asked["method"], asked.get("params", []))
        except (ValueError, KeyError, TypeError, RecursionError):
            return PlainTextResponse("That is not one JSON-RPC request.", 400)
        return JSONResponse({**answer, "id": asked.get("id")})

    return Starlette(routes=[Route("/", call, methods=["POST"])])
