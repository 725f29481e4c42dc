"""Calling a compiled contract: its artifact, signed transactions, and reverts in plain words."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar, cast

from eth_abi.abi import decode, encode
from eth_account.signers.local import LocalAccount
from eth_utils.abi import (
    function_signature_to_4byte_selector,
    get_abi_input_types,
    get_abi_output_types,
)
from hexbytes import HexBytes
from web3 import Web3
from web3.exceptions import ContractLogicError, TransactionNotFound, Web3Exception
from web3.types import TxParams, TxReceipt, Wei

from coprime_ledger.errors import Refused, Reverted, Unavailable
from coprime_ledger.terms import Address

Lock = AbstractContextManager[object]

WRITERS = "Members", "Datasets", "Studies", "Access"
"""The contracts that write to the trail, in the order in which it lists them."""

# Another member's transaction can land between the estimate and ours, and make ours dearer:
# the vote that was not going to be the deciding one, for example.
GAS_MARGIN = 200_000

PATIENCE_SECONDS, POLL_SECONDS = 60.0, 0.1

T = TypeVar("T")


@cache
def artifact(name: str) -> dict[str, Any]:
    return dict(json.loads((files("coprime_ledger") / "artifacts" / f"{name}.json").read_text()))


@contextmanager
def reaching(action: str) -> Iterator[None]:
    """Turn web3's errors into ours."""
    try:
        yield
    except ContractLogicError as error:
        raise _explain(action, error.data) from None
    except OSError as error:
        # The message of a connection error quotes the URL, which often holds an access token.
        raise Unavailable(
            f"The ledger's endpoint did not answer ({type(error).__name__}).",
            hint="Check that the chain is running, and that `rpc` in node.json names it.",
        ) from error
    except Web3Exception as error:
        raise Unavailable(f"The ledger's endpoint failed on `{action}`: {error}") from error


def _no_account() -> LocalAccount:
    raise Refused("This connection to the ledger has no key, so it can only read.")


@dataclass
class Sender:
    """Signs one member's transactions, and waits until each is confirmed."""

    web3: Web3
    confirmations: int = 0
    account: Callable[[], LocalAccount] = _no_account
    turn: Lock = field(default_factory=threading.Lock)
    """Held while a transaction gets its nonce. A member's processes must all share it."""
    on_sent: Callable[[Address, bytes, TxReceipt], object] | None = None
    patience: float = PATIENCE_SECONDS

    def send(self, action: str, to: Address | None, data: bytes) -> TxReceipt:
        eth, account = self.web3.eth, self.account()
        me = account.address
        call = TxParams({"from": me, "data": data}) | (TxParams(to=to) if to else TxParams())
        with reaching(action):
            with self.turn:
                # One at a time: while the chain is stalled, retries must not pile up behind it.
                nonce = eth.get_transaction_count(me, "pending")
                self._wait(action, lambda: eth.get_transaction_count(me, "latest") >= nonce)
                transaction = {
                    **call,
                    "gas": eth.estimate_gas(call) + GAS_MARGIN,
                    "gasPrice": Wei(eth.gas_price),
                    "nonce": nonce,
                    "chainId": eth.chain_id,
                }
                signed = account.sign_transaction(cast(Any, transaction))
                sent = eth.send_raw_transaction(signed.raw_transaction)
            receipt = self._wait(action, lambda: self._confirmed(sent))
            if not receipt["status"]:
                # A receipt carries no reason. Trying the call again brings it out.
                eth.call(call)
                raise Unavailable(f"The `{action}` transaction failed.", hint="Try it again.")
        if to and self.on_sent:
            self.on_sent(to, data, receipt)
        return receipt

    def _confirmed(self, transaction: HexBytes) -> TxReceipt | None:
        try:
            receipt = self.web3.eth.get_transaction_receipt(transaction)
        except TransactionNotFound:
            return None
        depth = self.web3.eth.block_number - receipt["blockNumber"]
        return receipt if depth >= self.confirmations else None

    def _wait(self, action: str, outcome: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + self.patience
        while not (result := outcome()):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The chain has not confirmed `{action}` in {self.patience:g} s. It still may.",
                    hint="Check that the chain is making blocks.",
                )
            time.sleep(POLL_SECONDS)
        return result

    def deploy(self, name: str, *arguments: object) -> TxReceipt:
        types = get_abi_input_types(_member(name, None))
        code = bytes.fromhex(artifact(name)["bytecode"])
        return self.send(f"deploy {name}", None, code + encode(types, arguments))


class Contract:
    """The base of the typed bindings. A subclass has the name of its contract."""

    def __init__(self, sender: Sender, address: Address) -> None:
        self._sender, self.address = sender, address

    def _send(self, function: str, *arguments: object) -> None:
        self._sender.send(function, self.address, self._calldata(function, *arguments))

    def _call(self, function: str, *arguments: object, block: int | None = None) -> tuple[Any, ...]:
        call = TxParams(to=self.address, data=self._calldata(function, *arguments))
        with reaching(function):
            result = self._sender.web3.eth.call(call, "latest" if block is None else block)
        if not result:
            raise Unavailable(
                f"The chain has no {type(self).__name__} contract at {self.address}.",
                hint="Check that the endpoint is the consortium's.",
            )
        return decode(get_abi_output_types(_member(type(self).__name__, function)), result)

    def _calldata(self, function: str, *arguments: object) -> bytes:
        types = get_abi_input_types(_member(type(self).__name__, function))
        selector = function_signature_to_4byte_selector(f"{function}({','.join(types)})")
        return selector + encode(types, arguments)


def _member(contract: str, name: str | None) -> Any:
    """The ABI of a function or an error, or of the constructor, which has no name."""
    return next(entry for entry in artifact(contract)["abi"] if entry.get("name") == name)


def _explain(action: str, data: object) -> Reverted:
    """Describe a revert with the notice that its error has in the Solidity source."""
    payload = HexBytes(data) if isinstance(data, str) and data.startswith("0x") else b""
    for contract in "AuditTrail", *WRITERS:
        for signature, notice in artifact(contract)["errors"].items():
            if payload[:4] == function_signature_to_4byte_selector(signature):
                name = signature.partition("(")[0]
                inputs = _member(contract, name)["inputs"]
                values = decode([entry["type"] for entry in inputs], payload[4:])
                details = ", ".join(
                    f"{entry['name']} {value.hex() if isinstance(value, bytes) else value}"
                    for entry, value in zip(inputs, values, strict=True)
                )
                return Reverted(f"The ledger refused `{action}`. {notice} [{name} {details}]", name)
    return Reverted(f"The ledger refused `{action}`, and gave no reason.", "")
