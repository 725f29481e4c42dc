"""A connection to one consortium's contracts, and the founding of a new consortium."""

import time
from collections.abc import Iterator

from eth_abi.abi import decode
from eth_account.signers.local import LocalAccount
from web3 import HTTPProvider, Web3
from web3.exceptions import Web3RPCError
from web3.middleware import ExtraDataToPOAMiddleware
from web3.types import LogReceipt, Nonce
from web3.utils.address import get_create_address

from coprime_ledger.bindings import AuditTrail, Datasets, Members, Studies, pack_name
from coprime_ledger.contract import WRITERS, Sender, artifact, reaching
from coprime_ledger.events import Event, address, unpack_text
from coprime_ledger.terms import Card, Consortium

BLOCKS_PER_QUERY = 5000
RPC_SECONDS = 15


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
        members, datasets, studies = consortium.writers
        self.members = Members(sender, members)
        self.datasets = Datasets(sender, datasets)
        self.studies = Studies(sender, studies)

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
        span = BLOCKS_PER_QUERY
        while first <= last:
            end = min(first + span - 1, last)
            with reaching("logs"):
                try:
                    logs = self.web3.eth.get_logs(
                        {"address": self.trail.address, "fromBlock": first, "toBlock": end}
                    )
                except Web3RPCError:
                    # Endpoints cap the range or the size of an answer, each in its own words.
                    if end == first:
                        raise
                    span = (end - first + 1) // 2
                    continue
            yield from map(event_of, logs)
            first = end + 1


def found(web3: Web3, account: LocalAccount, founder: Card, confirmations: int = 0) -> Consortium:
    """Deploy the contracts, with the account's member as the first voter."""
    sender = Sender(web3, confirmations, lambda: account)
    with reaching("found"):
        chain_id, nonce = web3.eth.chain_id, web3.eth.get_transaction_count(account.address)
    trail, members, datasets, studies = (
        get_create_address(account.address, Nonce(nonce + step)) for step in range(1 + len(WRITERS))
    )
    receipt = sender.deploy("AuditTrail", [members, datasets, studies])
    sender.deploy("Members", trail, founder.role, pack_name(founder.name), founder.key)
    sender.deploy("Datasets", trail, members)
    sender.deploy("Studies", trail, members, datasets)
    _, fingerprint = AuditTrail(sender, trail).tip()
    writers = members, datasets, studies
    return Consortium(chain_id, trail, writers, receipt["blockNumber"], fingerprint, confirmations)


def event_of(log: LogReceipt) -> Event:
    _, number, kind, subject = map(bytes, log["topics"])
    actor, time, data, head = decode(["address", "uint64", "bytes", "bytes32"], log["data"])
    block = log["blockNumber"]
    return Event(
        int.from_bytes(number), unpack_text(kind), subject, address(actor), time, data, head, block
    )
