"""A DICOM listener, so that a PACS can push images into a dataset's inbox."""

import logging
import ssl
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from coprime_ledger.errors import BadInput, Unavailable
from coprime_node.archive import inbox
from coprime_node.archive.patients import pseudonyms
from coprime_node.connect import open_node
from coprime_node.daemon import FAULTS
from coprime_node.intake import images
from coprime_node.intake.cleaned import MAX_FILE_BYTES
from coprime_node.settings import HostPort

log = logging.getLogger(__name__)

STORED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
MAX_ASSOCIATIONS = 8
PDU_BYTES = 1 << 20


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    callers: Path | None = None
    """The authority that must have signed a caller's certificate, if callers need one."""

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key)
            if self.callers:
                context.load_verify_locations(self.callers)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise BadInput(
                f"The TLS files cannot be used: {error}.", hint="Give PEM files."
            ) from None
        return context


@contextmanager
def listening(
    home: Path, dataset: bytes, title: str, callers: Sequence[str], at: HostPort, tls: Tls | None
) -> Iterator[int]:
    """Answer C-ECHO and C-STORE until the block ends. Gives the port."""
    try:
        entity = AE(title)
        entity.require_calling_aet, entity.require_called_aet = list(callers), True
    except ValueError as error:
        raise BadInput(f"{error}.") from None
    entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, PDU_BYTES
    for kind in (
        Verification,
        *(context.abstract_syntax for context in AllStoragePresentationContexts),
    ):
        entity.add_supported_context(str(kind), ALL_TRANSFER_SYNTAXES)
    # pynetdicom's own log quotes identifiers.
    logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)

    # A node belongs to one thread, and every association has its own.
    with ThreadPoolExecutor(1) as keeper:
        node = keeper.submit(open_node, home).result()
        names = keeper.submit(pseudonyms, node).result()

        def store(event: Event) -> int:
            try:
                header = images.header(data := event.encoded_dataset())
                if not (patient := dict(header.keys).get("patient")):
                    raise BadInput("It has no Patient ID.")
                cleaned = images.admit(data, patient, names)
                keys = tuple(map(names.label_key, header.keys))
                keeper.submit(inbox.receive, node, dataset, patient, cleaned, keys).result()
            except BadInput as error:
                # What a decoder says after the colon can quote the file.
                log.warning("A pushed file was refused. %s", error.message.partition(":")[0])
                return CANNOT_UNDERSTAND
            except FAULTS as error:
                log.warning("A pushed file could not be stored: %s", error)
                return OUT_OF_RESOURCES
            return STORED

        handlers: list[Any] = [
            (evt.EVT_C_STORE, store),
            (evt.EVT_PDU_RECV, _limit),
            (evt.EVT_REJECTED, _rejected),
        ]
        try:
            server = entity.start_server(
                (at.host, at.port), False, tls.context() if tls else None, handlers
            )
        except OSError as error:
            raise Unavailable(f"Cannot listen on {at.host}:{at.port}: {error.strerror}.") from None
        try:
            yield server.server_address[1] if server else 0
        finally:
            entity.shutdown()
            keeper.submit(node.home.close)


def _limit(event: Event) -> None:
    """A file is gathered in memory, so one that never ends is cut off."""
    message = event.assoc.dimse.message
    if message and message.data_set and message.data_set.tell() > MAX_FILE_BYTES:
        log.warning("A pushed file was over the limit of %d GiB.", MAX_FILE_BYTES >> 30)
        event.assoc.dul.socket.close()  # type: ignore[union-attr]


def _rejected(event: Event) -> None:
    log.warning("The caller %r was turned away.", event.assoc.requestor.ae_title)
