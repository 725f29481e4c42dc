"""The demo: one consortium from its founding to its audit, through the public API."""
