"""Small HTTP servers, each in a thread of its own."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request

from coprime_ledger.errors import Unavailable
from coprime_node.settings import LOOPBACK

MAX_CONNECTIONS = 1024
STOP_SECONDS = 3
QUIET_PORTS = range(15_000, 32_768)


def listening(interface: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((interface, port))
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {interface}:{port}: {error.strerror}.",
            hint="Stop what is using that port, or choose another.",
        ) from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listening_at(path: Path) -> socket.socket:
    """A Unix socket for its owner and its group."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o660)
    listener.listen()
    return listener


def free_port() -> int:
    """A port for a program that cannot pick its own.

    It is below the range that Linux hands out, so nothing is given it before that program binds.
    """
    while True:
        with suppress(Unavailable), listening(LOOPBACK, port := secrets.choice(QUIET_PORTS)):
            return port


@contextmanager
def serving(
    app: Starlette, listener: socket.socket, tls: tuple[Path, Path] | None = None
) -> Iterator[None]:
    """Serve until the block ends. `tls` is a certificate and its key."""
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        server_header=False,
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=STOP_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * STOP_SECONDS)
        listener.close()


async def body_of(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise HTTPException(413, f"A request has at most {limit} bytes.")
    return bytes(body)
