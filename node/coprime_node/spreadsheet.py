"""Text in a CSV file, kept from running as a formula."""

import re

FORMULA = re.compile(r"'*[=+@-]")


def as_text(cell: str) -> str:
    """Reading a label undoes this."""
    return f"'{cell}" if FORMULA.match(cell) else cell
