"""The same as `archive`, through five Kubo nodes and their daemons."""

from benchmarks.archive import LARGE, real, side_by_side


def run():
    return side_by_side(real, *LARGE)
