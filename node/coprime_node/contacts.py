"""How members find one another: each daemon announces its Kubo and its SuperNode on the ledger."""

from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, Field

from coprime_ledger.errors import BadInput
from coprime_ledger.state import State
from coprime_ledger.terms import Address
from coprime_node.flower.certificates import public_pem
from coprime_node.records import Record

MAX_ADDRESSES = 4
TCP_ADDRESS = r"^/(ip4|dns4)/[A-Za-z0-9.-]{1,100}/tcp/[0-9]{1,5}$"


def _on_the_curve(point: bytes) -> bytes:
    public_pem(point)
    return point


class Contact(Record):
    peer: str = Field(pattern=r"^[A-Za-z0-9]{40,70}$")
    addresses: tuple[Annotated[str, Field(pattern=TCP_ADDRESS)], ...] = Field(
        max_length=MAX_ADDRESSES
    )
    flower: Annotated[bytes, AfterValidator(_on_the_curve)] | None
    """The SuperNode's public key. A researcher has no SuperNode."""


def contacts(state: State) -> dict[Address, Contact]:
    """The active members' contacts. One that cannot be read cuts off only its own member."""
    found = {}
    for member, announced in state.contacts.items():
        if state.is_active(member):
            with suppress(BadInput):
                found[member] = Contact.from_bytes(announced, "A contact")
    return found
