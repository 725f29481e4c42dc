"""Calling a compiled contract: its artifact, signed transactions, and reverts in plain words."""

import json
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib.resources import files
from typing import Any, cast

from eth_abi.abi import decode, encode
from eth_account.signers.local import LocalAccount
from eth_utils.abi import function_signature_to_4byte_selector, get_abi_input_types
from hexbytes import HexBytes
from web3 import Web3
from web3.exceptions import ContractLogicError, Web3Exception
from web3.types import TxParams, TxReceipt, Wei

from coprime_ledger.errors import Refused, Reverted, Unavailable
from coprime_ledger.terms import Address

Lock = AbstractContextManager[object]

WRITERS = "Members", "Datasets", "Studies"
"""The contracts that write to the trail, in the order in which it lists them."""

# Another member's transaction can land between the estimate and ours, and make ours dearer:
# the vote that was not going to be the deciding one, for example.
GAS_MARGIN = 200_000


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
    except (Web3Exception, OSError) as error:
        raise Unavailable(
            f"The ledger did not answer `{action}`: {error}", hint="Check its endpoint."
        ) from error


class Sender:
    """Signs one account's transactions, and waits until each is in a block.

    `turn` is held meanwhile. Processes that share an account must share it, or their nonces clash.
    """

    def __init__(self, web3: Web3, account: LocalAccount | None, turn: Lock | None = None) -> None:
        self.web3, self._account, self._turn = web3, account, turn or threading.Lock()

    @property
    def account(self) -> LocalAccount:
        if self._account is None:
            raise Refused("This connection to the ledger has no key, so it can only read.")
        return self._account

    def send(self, action: str, to: Address | None, data: bytes) -> TxReceipt:
        eth, me = self.web3.eth, self.account.address
        call = TxParams({"from": me, "data": data}) | (TxParams(to=to) if to else TxParams())
        with self._turn, reaching(action):
            transaction = {
                **call,
                "gas": eth.estimate_gas(call) + GAS_MARGIN,
                "gasPrice": Wei(eth.gas_price),
                "nonce": eth.get_transaction_count(me, "pending"),
                "chainId": eth.chain_id,
            }
            signed = self.account.sign_transaction(cast(Any, transaction))
            receipt = eth.wait_for_transaction_receipt(
                eth.send_raw_transaction(signed.raw_transaction)
            )
            if not receipt["status"]:
                # A receipt carries no reason. Trying the call again brings it out.
                eth.call(call)
                raise Unavailable(f"The `{action}` transaction failed.", hint="Try it again.")
        return receipt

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

    def _call(self, function: str, *outputs: str) -> tuple[Any, ...]:
        with reaching(function):
            result = self._sender.web3.eth.call(
                {"to": self.address, "data": self._calldata(function)}
            )
        if not result:
            raise Unavailable(
                f"The chain has no {type(self).__name__} contract at {self.address}.",
                hint="Check that the endpoint is the consortium's.",
            )
        return decode(outputs, result)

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
