"""The hub's one public port: Flower's fleet API and members' signed calls, and nothing else."""

import re
import ssl
from typing import Protocol

import httpx
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from coprime_ledger.errors import CoprimeError
from coprime_ledger.terms import Address
from coprime_node.flower.calls import ONLINE_PATH, ROUND_PATH, Call, Online
from coprime_node.flower.carrier import Answers, Pending
from coprime_node.service.servers import body_of

FLEET_METHOD = re.compile(r"[a-z]+(-[a-z]+)*")
# Flower cuts a message into objects of a few megabytes.
MAX_FLEET_BODY = 32 << 20
MAX_CALL_BODY = 16 << 10
FLEET_SECONDS = 60
HOP_HEADERS = {"host", "connection", "content-length", "content-encoding", "transfer-encoding"}


class Rounds(Protocol):
    def authenticate(self, call: Call) -> None: ...
    def online(self) -> list[Address]: ...
    def round(self, call: Call) -> Answers: ...


def gateway(hub: Rounds, superlink: str, tls: ssl.SSLContext) -> Starlette:
    inner = httpx.AsyncClient(verify=tls, timeout=FLEET_SECONDS, trust_env=False)

    async def fleet(request: Request) -> Response:
        if not FLEET_METHOD.fullmatch(method := request.path_params["method"]):
            return PlainTextResponse("Not Found", 404)
        headers = {key: value for key, value in request.headers.items() if key not in HOP_HEADERS}
        body, url = await body_of(request, MAX_FLEET_BODY), f"https://{superlink}/v1/fleet/{method}"
        try:
            answer = await inner.post(url, content=body, headers=headers)
        except httpx.HTTPError:
            return PlainTextResponse("The SuperLink is not running.", 503)
        headers = {key: value for key, value in answer.headers.items() if key not in HOP_HEADERS}
        return Response(answer.content, answer.status_code, headers)

    async def signed(request: Request) -> Response:
        try:
            hub.authenticate(
                call := Call.from_bytes(await body_of(request, MAX_CALL_BODY), "The call")
            )
            wants_round = request.url.path == ROUND_PATH
            return Response(
                (hub.round(call) if wants_round else Online(members=hub.online())).to_bytes()
            )
        except Pending:
            return Response(status_code=202)
        except CoprimeError as error:
            return PlainTextResponse(str(error), 403)

    routes = {"/v1/fleet/{method}": fleet, ROUND_PATH: signed, ONLINE_PATH: signed}
    return Starlette(
        routes=[Route(path, reply, methods=["POST"]) for path, reply in routes.items()]
    )
