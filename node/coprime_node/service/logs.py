"""Logs as one JSON object a line. Only Coprime's own messages, which name no patient, are kept."""

import json
import logging
import traceback
from datetime import UTC, datetime

FIELDS = "member", "subject", "action", "program"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        } | {field: getattr(record, field) for field in FIELDS if hasattr(record, field)}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text can quote the data that it choked on.
            frames = traceback.extract_tb(error.__traceback__)
            places = " ".join(f"{frame.name}:{frame.lineno}" for frame in frames)
            entry["error"] = f"{type(error).__name__} at {places}"
        return json.dumps(entry)


def configure(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    for name in "coprime_node", "coprime_ledger":
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
    for name in "flwr", "uvicorn":
        logging.getLogger(name).setLevel(logging.ERROR)


class OnChange:
    """Logs a lasting trouble once, and once more when it is over."""

    def __init__(self, log: logging.Logger) -> None:
        self._log, self.trouble = log, ""

    def report(self, trouble: str) -> None:
        if trouble and trouble != self.trouble:
            self._log.warning("%s", trouble)
        elif self.trouble and not trouble:
            self._log.info("Working again.")
        self.trouble = trouble
