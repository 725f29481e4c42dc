"""From what users type to what the node takes, with errors that say what is wrong."""

import getpass
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import TypeVar

from pydantic import ValidationError

from coprime_ledger.errors import BadInput
from coprime_ledger.state import State
from coprime_ledger.terms import CUSTODIANS, Address, Price, spelled
from coprime_ml.spec import DEFAULT_SLICES, FeatureSpec
from coprime_node.intake.labels import class_name
from coprime_node.records import first_problem
from coprime_node.signoff import Signoff
from coprime_node.studies.sealing import seat_custodians

E = TypeVar("E", bound=Enum)


@contextmanager
def checked() -> Iterator[None]:
    """The array libraries refuse with ValueError. Users get one family of errors."""
    try:
        yield
    except ValidationError as error:
        raise BadInput(first_problem(error)) from None
    except ValueError as error:
        raise BadInput(str(error)) from None


def feature_spec(
    features: str, classes: Iterable[str], slices: int = DEFAULT_SLICES
) -> FeatureSpec:
    with checked():
        return FeatureSpec.of(features.strip().lower(), map(class_name, classes), slices)


def renaming(
    class_map: Mapping[str, str] | None, classes: Collection[str] | None
) -> dict[str, str]:
    """Spell a map of class names. With `classes`, it must map onto those."""
    renames = {class_name(own): class_name(wanted) for own, wanted in (class_map or {}).items()}
    if classes is not None and (strange := sorted(set(renames.values()) - set(classes))):
        raise BadInput(
            f"There is no class {', '.join(strange)} to map onto.",
            hint=f"Choose from {', '.join(classes)}.",
        )
    return renames


def custodians_named(state: State, names: Sequence[str] | None) -> tuple[Address, ...]:
    """With no names, the three hospitals or trustees that joined first."""
    accounts = state.voters[:CUSTODIANS] if names is None else list(map(state.account, names))
    return seat_custodians(state, accounts)


def chosen(kind: type[E], typed: str) -> E:
    choices = {spelled(value): value for value in kind}
    if (key := "-".join(typed.lower().replace("_", " ").split())) not in choices:
        what = kind.__name__.lower()
        raise BadInput(f"The {what} is {typed!r}.", hint=f"Choose from {', '.join(choices)}.")
    return choices[key]


def signoff(steward: str | None, ethics: str) -> Signoff:
    """With no name, the steward is whoever is logged in."""
    with checked():
        return Signoff.by(steward or getpass.getuser(), ethics)


def price(typed: str) -> Price:
    """Such as `1500 EUR`, `EUR 12.50` or `free`."""
    if (text := typed.strip().upper()) in ("FREE", "0"):
        return Price(0, b"XXX")
    code, amount = re.findall("[A-Z]+", text), re.sub("[A-Z]+", "", text).strip()
    # A comma is the decimal mark in some places, and separates thousands in others.
    number = re.fullmatch(r"([0-9]{1,12})(?:[.,]([0-9]{1,2}))?", amount)
    if not number or list(map(len, code)) != [3]:
        raise BadInput(
            f"The price is {typed!r}.",
            hint="Write it like `1500 EUR` or `12.50 USD`, with no thousands mark, or `free`.",
        )
    return Price(int(number[1] + (number[2] or "").ljust(2, "0")), code[0].encode())
