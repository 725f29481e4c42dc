"""The daemon's Unix socket. It takes study requests from the relay, and nothing else."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from coprime_ledger.errors import BadInput, Refused
from coprime_node.connect import open_node
from coprime_node.daemon import FAULTS
from coprime_node.flower.apps import SOCKET_PATH
from coprime_node.service.monitor import Vitals
from coprime_node.service.servers import body_of
from coprime_node.studies.reply import MAX_REQUEST, answer

log = logging.getLogger(__name__)


def study_socket(home: Path, vitals: Vitals) -> Starlette:
    # One thread with a node of its own, so that a long computation never holds up the loop.
    worker, node = ThreadPoolExecutor(1), cache(lambda: open_node(home))

    async def study(request: Request) -> Response:
        message = await body_of(request, MAX_REQUEST)
        try:
            reply = await asyncio.wrap_future(worker.submit(lambda: answer(node(), message)))
        except FAULTS as error:
            vitals.refusals += 1
            log.warning("A study request got no answer: %s", error)
            # What is wrong with this machine is for its operator, and not for the consortium.
            public = isinstance(error, Refused | BadInput)
            return PlainTextResponse(
                str(error) if public else "A member of the roster has a local fault.", 409
            )
        vitals.replies += 1
        log.info("A study request was answered.")
        return Response(reply)

    return Starlette(routes=[Route(SOCKET_PATH, study, methods=["POST"])])
