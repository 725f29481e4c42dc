"""The auditor's tools. They need a connection to the ledger or a bundle, and no key."""

from coprime.audit.bundle import export
from coprime.audit.log import Entry, log, write_csv
from coprime.audit.report import report
from coprime.audit.sources import connect
from coprime.audit.statement import Statement
from coprime.audit.verify import Check, Verdict, verify

__all__ = [
    "Check",
    "Entry",
    "Statement",
    "Verdict",
    "connect",
    "export",
    "log",
    "report",
    "verify",
    "write_csv",
]
