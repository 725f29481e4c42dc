"""The embedded chain: eth-tester's py-evm backend behind JSON-RPC, journalled to disk.

web3's own provider for eth-tester loses revert data and takes quadratic time to list logs, so this
one answers the few methods that Coprime uses straight from the backend. Gas is free.
"""

import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from eth.exceptions import PyEVMError, Revert
from eth.vm.spoof import SpoofTransaction
from eth_tester import PyEVMBackend
from eth_utils.exceptions import ValidationError
from hexbytes import HexBytes
from rlp.exceptions import RLPException
from web3 import Web3
from web3.providers import BaseProvider
from web3.types import RPCEndpoint, RPCResponse

from coprime_ledger.errors import BadInput
from coprime_ledger.events import address

FORMAT = 1
NOBODY = "0x" + "00" * 20
CALL_GAS = 15_000_000

Json = dict[str, Any]


class EmbeddedChain(BaseProvider):
    """Mines one block for each transaction. Opening an existing journal replays it."""

    def __init__(self, journal: Path | None = None) -> None:
        super().__init__()
        self._journal, self._lock = journal, threading.Lock()
        self._receipts: dict[str, Json] = {}
        self._logs: list[list[Json]] = [[]]
        self._last_call = "", ""
        self._methods: dict[str, Callable[..., Any]] = {
            "eth_blockNumber": lambda: hex(self.transactions),
            "eth_call": self._call,
            "eth_chainId": lambda: hex(self._chain.chain_id),
            "eth_estimateGas": self._estimate_gas,
            "eth_gasPrice": lambda: "0x0",
            "eth_getCode": lambda at, _block: _hex(self._state.get_code(HexBytes(at))),
            "eth_getLogs": self._get_logs,
            "eth_getTransactionCount": lambda of, _block: hex(self._state.get_nonce(HexBytes(of))),
            "eth_getTransactionReceipt": self._receipts.get,
            "eth_sendRawTransaction": self._send,
        }
        genesis, *blocks = self._read_journal()
        parameters = PyEVMBackend.generate_genesis_params({"timestamp": genesis["time"]})
        self._chain = PyEVMBackend(genesis_parameters=parameters | {"base_fee_per_gas": 0}).chain
        for block in blocks:
            self._mine(block, journalled=True)

    def web3(self) -> Web3:
        return Web3(self, middleware=[])

    @property
    def transactions(self) -> int:
        return len(self._receipts)

    def is_connected(self, show_traceback: bool = False) -> bool:
        return True

    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        answer: Json
        try:
            with self._lock:
                if method not in self._methods:
                    raise ValidationError(f"The embedded chain has no method {method}.")
                answer = {"result": self._methods[method](*params)}
        except Revert as error:
            data = _hex(error.args[0])
            answer = {"error": {"code": 3, "message": "execution reverted", "data": data}}
        except (
            PyEVMError,
            ValidationError,
            RLPException,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            answer = {"error": {"code": -32000, "message": str(error)}}
        return cast(RPCResponse, {"jsonrpc": "2.0", "id": 0, **answer})

    @property
    def _state(self) -> Any:
        return self._chain.get_vm().state

    def _execute(self, call: Json, block: str = "latest") -> Any:
        """Run a call on a copy of the state."""
        header = self._chain.header.copy(timestamp=self._now())
        if block.startswith("0x"):
            header = self._chain.get_canonical_block_header_by_number(int(block, 16))
        vm, sender = self._chain.get_vm(header), bytes(HexBytes(call.get("from", NOBODY)))
        unsigned = vm.create_unsigned_transaction(
            nonce=vm.state.get_nonce(sender),
            gas_price=0,
            gas=CALL_GAS,
            to=bytes(HexBytes(call.get("to") or b"")),
            value=0,
            data=bytes(HexBytes(call.get("data", b""))),
        )
        computation = vm.state.apply_transaction(SpoofTransaction(unsigned, from_=sender))
        computation.raise_if_error()
        return computation

    def _call(self, call: Json, block: str) -> str:
        # Every daemon asks for the trail's tip at every pass, and a mined block never changes.
        if (key := json.dumps([call, block])) != self._last_call[0] or not block.startswith("0x"):
            self._last_call = key, _hex(self._execute(call, block).output)
        return self._last_call[1]

    def _estimate_gas(self, call: Json, _block: str = "latest") -> str:
        # One run and a margin, where py-evm would search with a dozen. A nested call holds back
        # a 64th of the gas, so a transaction needs a little more than it uses.
        return hex((CALL_GAS - self._execute(call).get_gas_remaining()) * 5 // 4)

    def _get_logs(self, query: Json) -> list[Json]:
        blocks = self._logs[int(query["fromBlock"], 16) : int(query["toBlock"], 16) + 1]
        source, topics = query.get("address"), query.get("topics", [])
        return [
            log
            for logs in blocks
            for log in logs
            if log["topics"][: len(topics)] == topics
            and (not source or log["address"] == address(source))
        ]

    def _now(self) -> int:
        """Each block needs a later second than its parent, so the chain's clock can run ahead."""
        return max(int(time.time()), int(self._chain.get_canonical_head().timestamp) + 1)

    def _send(self, raw: str) -> str:
        return self._mine(
            {"time": self._now(), "transaction": _hex(HexBytes(raw))}, journalled=False
        )

    def _mine(self, entry: Json, *, journalled: bool) -> str:
        chain = self._chain
        pending = chain.header = chain.header.copy(timestamp=entry["time"])
        builder = chain.get_vm().get_transaction_builder()
        transaction = builder.decode(bytes(HexBytes(entry["transaction"])))
        _, receipt, computation = chain.apply_transaction(transaction)
        try:
            if not journalled:
                self._append(entry)
        except OSError:
            chain.header = pending
            raise
        block = chain.mine_block()

        place = {
            "blockHash": _hex(block.hash),
            "blockNumber": hex(block.number),
            "transactionHash": _hex(transaction.hash),
            "transactionIndex": "0x0",
        }
        logs = [
            place
            | {
                "address": address(log.address),
                "topics": [_hex(topic.to_bytes(32)) for topic in log.topics],
                "data": _hex(log.data),
                "logIndex": hex(position),
            }
            for position, log in enumerate(receipt.logs)
        ]
        self._logs.append(logs)
        self._receipts[place["transactionHash"]] = place | {
            "status": hex(computation.is_success),
            "gasUsed": hex(receipt.gas_used),
            "logs": logs,
        }
        return place["transactionHash"]

    def _read_journal(self) -> list[Json]:
        saved = self._journal.read_bytes() if self._journal and self._journal.exists() else b""
        # A line with no end was cut short by a crash, and its transaction was never acknowledged.
        whole = saved[: saved.rfind(b"\n") + 1]
        self._length = len(whole)
        entries = [json.loads(line) for line in whole.splitlines()]
        if not entries:
            entries.append({"format": FORMAT, "time": int(time.time())})
            self._append(entries[0])
        if entries[0].get("format") != FORMAT:
            raise BadInput(
                f"{self._journal} has format {entries[0].get('format')}, not {FORMAT}.",
                hint="Upgrade Coprime.",
            )
        return entries

    def _append(self, entry: Json) -> None:
        if self._journal:
            line = json.dumps(entry).encode() + b"\n"
            with self._journal.open("ab") as journal:
                journal.truncate(self._length)
                journal.write(line)
                journal.flush()
                os.fsync(journal.fileno())
            self._length += len(line)


def _hex(data: bytes) -> str:
    return "0x" + bytes(data).hex()
