"""A connection to one consortium's contracts, and the founding of a new consortium."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from eth_abi.exceptions import DecodingError
from eth_account.signers.local import LocalAccount
from eth_hash.auto import keccak
from web3 import HTTPProvider, Web3
from web3.exceptions import Web3RPCError
from web3.middleware import ExtraDataToPOAMiddleware
from web3.types import Nonce, RPCEndpoint
from web3.utils.address import get_create_address

from coprime_ledger.bindings import Access, AuditTrail, Datasets, Members, Studies, pack_name
from coprime_ledger.contract import WRITERS, Sender, artifact, reaching
from coprime_ledger.errors import BrokenTrail, CoprimeError
from coprime_ledger.events import FOUNDING_EVENTS, Event, address, unpack_text
from coprime_ledger.terms import Card, Consortium

BLOCKS_PER_QUERY = 5000
RPC_SECONDS = 15
RECORDED = keccak(b"Recorded(uint64,bytes32,bytes32,address,uint64,bytes,bytes32)")

Log = dict[str, Any]


def endpoint(url: str) -> Web3:
    """Connect to any EVM chain's JSON-RPC endpoint, proof-of-authority ones included."""
    provider = HTTPProvider(url, {"timeout": RPC_SECONDS}, exception_retry_configuration=None)
    return Web3(provider, middleware=[ExtraDataToPOAMiddleware])


class Ledger:
    """Without a sender it can only read, which is all that an auditor needs."""

    def __init__(self, web3: Web3, consortium: Consortium, sender: Sender | None = None) -> None:
        self.web3, self.consortium = web3, consortium
        self.sender = sender = sender or Sender(web3)
        self.trail = AuditTrail(sender, consortium.trail)
        members, datasets, studies, access = consortium.writers
        self.members = Members(sender, members)
        self.datasets = Datasets(sender, datasets)
        self.studies = Studies(sender, studies)
        self.access = Access(sender, access)

    def height(self) -> int:
        """The last block that has its confirmations."""
        with reaching("block number"):
            return self.web3.eth.block_number - self.consortium.confirmations

    def age(self) -> float:
        """Seconds since the chain's last block."""
        with reaching("last block"):
            return time.time() - self.web3.eth.get_block("latest")["timestamp"]

    def altered_contracts(self) -> list[str]:
        """The contracts whose code on the chain is not that of the committed artifacts."""
        deployed = zip(
            ("AuditTrail", *WRITERS), (self.trail.address, *self.consortium.writers), strict=True
        )
        with reaching("code"):
            code = {name: bytes(self.web3.eth.get_code(at)).hex() for name, at in deployed}
        return [name for name in code if code[name] != artifact(name)["runtime"]]

    def events(self, first: int, last: int) -> Iterator[Event]:
        """Read the trail's events in a range of blocks. They are not yet checked."""
        return map(event_of, _logs(self.web3, {"address": self.trail.address}, first, last))


def discover(web3: Web3) -> list[Consortium]:
    """Find the consortia on a chain, by the events that founded them."""
    with reaching("block number"):
        chain_id, height = web3.eth.chain_id, web3.eth.block_number
    topics = [f"0x{word.hex()}" for word in (RECORDED, FOUNDING_EVENTS.to_bytes(32))]
    found = []
    for log in _logs(web3, {"topics": topics}, 0, height):
        # Anyone can deploy a contract that imitates the event.
        with suppress(CoprimeError, ValueError, DecodingError):
            trail, event = address(log["address"]), event_of(log)
            members, datasets, studies, access = AuditTrail(Sender(web3), trail).writers()
            writers = members, datasets, studies, access
            found.append(Consortium(chain_id, trail, writers, event.block, event.head))
    return found


def _logs(web3: Web3, query: dict[str, object], first: int, last: int) -> Iterator[Log]:
    """As the endpoint sends them: web3 takes longer to format a log than we do to check it."""
    span = BLOCKS_PER_QUERY
    while first <= last:
        end = min(first + span - 1, last)
        with reaching("logs"):
            try:
                blocks = {"fromBlock": hex(first), "toBlock": hex(end)}
                logs = web3.manager.request_blocking(RPCEndpoint("eth_getLogs"), [query | blocks])
            except Web3RPCError:
                # Endpoints cap the range or the size of an answer, each in its own words.
                if end == first:
                    raise
                span = (end - first + 1) // 2
                continue
        yield from logs
        first = end + 1


def found(web3: Web3, account: LocalAccount, founder: Card, confirmations: int = 0) -> Consortium:
    """Deploy the contracts, with the account's member as the first voter."""
    sender = Sender(web3, confirmations, lambda: account)
    with reaching("found"):
        chain_id, nonce = web3.eth.chain_id, web3.eth.get_transaction_count(account.address)
    trail, members, datasets, studies, access = (
        get_create_address(account.address, Nonce(nonce + step)) for step in range(1 + len(WRITERS))
    )
    writers = members, datasets, studies, access
    receipt = sender.deploy("AuditTrail", writers)
    sender.deploy("Members", trail, founder.role, pack_name(founder.name), founder.key)
    sender.deploy("Datasets", trail, members)
    sender.deploy("Studies", trail, members, datasets)
    sender.deploy("Access", trail, members, datasets)
    _, fingerprint = AuditTrail(sender, trail).tip()
    return Consortium(chain_id, trail, writers, receipt["blockNumber"], fingerprint, confirmations)


def event_of(log: Log) -> Event:
    try:
        _, number, kind, subject = (bytes.fromhex(topic[2:]) for topic in log["topics"])
        # The words are the actor, the time, the data's offset, the head and the data's length.
        body = bytes.fromhex(log["data"][2:])
        actor, time, head = address(body[:32]), int.from_bytes(body[32:64]), body[96:128]
        data, block = body[160 : 160 + int.from_bytes(body[128:160])], int(log["blockNumber"], 16)
    except (ValueError, LookupError, TypeError):
        raise BrokenTrail("The endpoint sent a log that is not one of the trail's.") from None
    return Event(int.from_bytes(number), unpack_text(kind), subject, actor, time, data, head, block)
