"""A whole consortium on one machine: embedded in one process, or on the real programs."""
