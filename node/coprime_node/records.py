"""The base of everything that is stored or sent as JSON."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coprime_ledger.errors import BadInput
from coprime_node.disk import write_atomically

MAX_FILE = 1 << 20

Bytes32 = Annotated[bytes, Field(min_length=32, max_length=32)]


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="hex", val_json_bytes="hex"
    )

    format: Literal[1] = 1

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    def save(self, path: Path, mode: int = 0o600) -> None:
        write_atomically(path, self.model_dump_json(indent=2).encode() + b"\n", mode)

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls.from_bytes(file.read(MAX_FILE), str(path))

    @classmethod
    def from_bytes(cls, data: bytes, what: str) -> Self:
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            newer = any(problem["loc"][-1:] == ("format",) for problem in error.errors())
            hint = "A newer Coprime may have written it." if newer else ""
            raise BadInput(f"{what} cannot be read: {first_problem(error)}", hint=hint) from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))[:100]
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")[:300]
    return f"{place}: {reason}." if place else f"{reason}."
