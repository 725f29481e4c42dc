"""Flower, as an untrusted carrier of study messages."""

import os

# Flower reads these when it is imported, and otherwise calls its makers' servers.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
