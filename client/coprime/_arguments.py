"""From what users type to what the node takes, with errors that say what is wrong."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

from coprime_ledger.errors import BadInput
from coprime_ledger.state import State
from coprime_ledger.terms import CUSTODIANS, Address
from coprime_ml.spec import FeatureSpec
from coprime_node.intake.folder import Folder, read_folder
from coprime_node.intake.labels import class_name
from coprime_node.records import first_problem
from coprime_node.studies.sealing import seat_custodians

MIN_ID_DIGITS = 8


@contextmanager
def checked() -> Iterator[None]:
    """The array libraries refuse with ValueError. Users get one family of errors."""
    try:
        yield
    except ValidationError as error:
        raise BadInput(first_problem(error)) from None
    except ValueError as error:
        raise BadInput(str(error)) from None


def as_folder(folder: Folder | str | os.PathLike[str]) -> Folder:
    return folder if isinstance(folder, Folder) else read_folder(folder)


def feature_spec(features: str, classes: Iterable[str]) -> FeatureSpec:
    with checked():
        return FeatureSpec.of(features, map(class_name, classes))


def custodians_named(state: State, names: Sequence[str] | None) -> tuple[Address, ...]:
    """With no names, the three hospitals or trustees that joined first."""
    accounts = state.voters[:CUSTODIANS] if names is None else list(map(state.account, names))
    return seat_custodians(state, accounts)


def matching(ids: Iterable[bytes], typed: str) -> list[bytes]:
    """The ids that begin with these hex digits."""
    digits = typed.strip().lower().removeprefix("0x")
    return [id_ for id_ in ids if len(digits) >= MIN_ID_DIGITS and id_.hex().startswith(digits)]
