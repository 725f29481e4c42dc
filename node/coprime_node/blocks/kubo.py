"""The deployed block store: Kubo in a private swarm, through its RPC API."""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import ipfshttpclient
from ipfshttpclient import exceptions

from coprime_ledger.errors import Unavailable
from coprime_node.blocks.store import BlockStore, Cid, cid_of, cid_text, missing

# Kubo would wait for ever for a block that nobody has.
FETCH_SECONDS = 10.0
API_SECONDS = 30.0
# Before it deletes a block, Kubo follows every recursive pin that it has. With 8,000 of those, a
# read from a peer took half a second. A raw block has no links, so a direct pin keeps as much.
DIRECT = {"recursive": "false"}

# ipfshttpclient passes urllib3 an option that it has retired.
warnings.filterwarnings("ignore", "The 'strict' parameter", FutureWarning)


class Absent(Exception):
    """Kubo answered, and said no."""


class KuboStore(BlockStore):
    """`api` returns the API's multiaddress, which can change when Kubo restarts."""

    def __init__(self, api: Callable[[], str], token: str = "") -> None:
        self._api, self.fetch_seconds = api, FETCH_SECONDS
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._connected: tuple[str, Any] = "", None

    def has(self, cid: Cid) -> bool:
        try:
            return bool(self._ask("/pin/ls", cid_text(cid), type="direct")[0]["Keys"])
        except Absent:
            return False

    def remove(self, cid: Cid) -> None:
        if self.has(cid):
            self._insist("/pin/rm", cid_text(cid))
        self._drop_unpinned(cid)

    def flush(self) -> None:
        """Kubo answers a write only once it is on the disk."""

    def addresses(self) -> tuple[str, list[str]]:
        """This Kubo's peer id, and where it listens."""
        identity = self._insist("/id")[0]
        return identity["ID"], identity["Addresses"] or []

    def connected(self) -> set[str]:
        return {peer["Peer"] for peer in self._insist("/swarm/peers")[0]["Peers"] or []}

    def peer_with(self, peers: dict[str, list[str]]) -> None:
        """Keep connections to these peers, given as multiaddresses by peer id, and to no others."""
        listed = self._insist("/swarm/peering/ls")[0]["Peers"] or []
        for gone in {peer["ID"] for peer in listed} - peers.keys():
            self._insist("/swarm/peering/rm", gone)
        connected = self.connected()
        for peer, addresses in peers.items():
            if peer not in connected:
                try:
                    self._ask("/swarm/peering/add", *addresses)
                    self._ask("/swarm/connect", *addresses, timeout="2s")
                except Absent:
                    continue

    def _pin(self, cid: Cid) -> None:
        if self._fetch("/pin/add", cid, **DIRECT) is None:
            raise missing(cid)

    def _fetch(self, path: str, cid: Cid, **options: str) -> bytes | None:
        # Asking afresh finds a block for which the first request went to a peer that then lost it.
        for part in 0.3, 0.7:
            found = self._read(path, cid, timeout=f"{part * self.fetch_seconds:g}s", **options)
            if found is not None:
                return found
        return None

    def write(self, cid: Cid, block: bytes) -> None:
        body, headers = ipfshttpclient.multipart.stream_files(io.BytesIO(block), chunk_size=1 << 21)
        options: dict[str, Any] = {"cid-codec": "raw", "mhtype": "sha2-256"}
        stored = self._insist("/block/put", data=b"".join(body), headers=headers, **options)
        if stored[0]["Key"] != cid_text(cid):
            raise Unavailable(f"Kubo stored block {cid_text(cid)} under another CID.")
        self._insist("/pin/add", cid_text(cid), offline="true", **DIRECT)

    def _local(self, cid: Cid) -> bytes | None:
        return self._read("/block/get", cid, offline="true")

    def _copies(self, cid: Cid) -> Iterator[bytes]:
        if (local := self._local(cid)) is not None:
            yield local
        # Kubo serves a damaged block unchecked, and asks no peer while it has one.
        held = local is not None and self.has(cid)
        if local is not None:
            self.remove(cid)
        if (fetched := self._fetch("/block/get", cid)) is not None:
            if held and cid_of(fetched) == cid:
                self.write(cid, fetched)
            else:
                self._drop_unpinned(cid)
            yield fetched

    def _read(self, path: str, cid: Cid, **options: Any) -> bytes | None:
        try:
            return bytes(self._ask(path, cid_text(cid), decoder="none", **options))
        except Absent:
            return None

    def _drop_unpinned(self, cid: Cid) -> None:
        """Kubo keeps what it fetches. Left there, one member would gather every share."""
        self._insist("/block/rm", cid_text(cid), force="true")

    def _insist(self, path: str, *arguments: str, **options: Any) -> Any:
        try:
            return self._ask(path, *arguments, **options)
        except Absent as error:
            raise Unavailable(f"Kubo refused {path}: {error}") from None

    def _ask(
        self,
        path: str,
        *arguments: str,
        decoder: str = "json",
        data: bytes | None = None,
        headers: dict[str, str] | None = None,
        **options: Any,
    ) -> Any:
        try:
            if (api := self._api()) != self._connected[0]:
                # `connect` refuses every Kubo since 0.8, although the calls used here are the same.
                client = ipfshttpclient.Client(api, session=True, headers=self._headers)
                # Blocks and the token are not for the proxy that the environment may name.
                client._client._session.trust_env = False
                self._connected = api, client._client
            return self._connected[1].request(
                path,
                arguments,
                opts=options,
                decoder=decoder,
                data=data,
                headers=headers,
                timeout=API_SECONDS + self.fetch_seconds,
            )
        except exceptions.ErrorResponse as error:
            raise Absent(str(error)) from None
        except (exceptions.Error, OSError) as error:
            raise Unavailable(
                f"Kubo's API did not answer ({type(error).__name__}).",
                hint="It runs with the daemon: start `coprime node run`, or see logs/kubo.log.",
            ) from error
