"""A study's terms as a short TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coprime.proposal import Wanted
from coprime_ledger.errors import BadInput
from coprime_node.disk import Location
from coprime_node.records import MAX_FILE, first_problem


class _Template(Wanted):
    datasets: list[str] | None = None


def read_template(path: Location) -> dict[str, Any]:
    """Return the terms that a template sets, as arguments for `studies.propose`."""
    if Path(path).stat().st_size > MAX_FILE:
        raise BadInput(f"{path} is larger than 1 MiB, so it is not a study's template.")
    try:
        given = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        if len(terms := {key.lower(): value for key, value in given.items()}) < len(given):
            raise BadInput(f"{path} sets a term twice, in different letter case.")
        return _Template.model_validate(terms).model_dump(exclude_unset=True)
    except ValidationError as error:
        known = ", ".join(_Template.model_fields)
        raise BadInput(f"{path}: {first_problem(error)}", hint=f"The terms are {known}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not TOML in UTF-8: {error}.") from None
