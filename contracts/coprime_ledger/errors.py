"""The errors that users see. They live here because the auditor needs no other package."""


class CoprimeError(Exception):
    """Something went wrong. The message names the cause, and `hint` the next step."""

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class Refused(CoprimeError):
    """A rule forbids what was asked."""


class Reverted(Refused):
    """A contract refused a transaction. `error` is the name of its Solidity error."""

    def __init__(self, message: str, error: str) -> None:
        super().__init__(message)
        self.error = error


class BadInput(CoprimeError):
    """A file, an argument or something that another member sent cannot be used."""


class Unavailable(CoprimeError):
    """Something that is needed cannot be reached now. It may work later."""


class BrokenTrail(CoprimeError):
    """The ledger's events do not add up to its running hash."""
