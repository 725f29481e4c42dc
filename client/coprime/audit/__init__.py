"""The auditor's tools. They need a connection to the ledger, and no key."""

from coprime.audit.verify import Check, Verdict, verify

__all__ = ["Check", "Verdict", "verify"]
