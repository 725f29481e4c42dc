"""The same as `archive-kubo`, for 10,000 files of 100 KB. Tahoe takes minutes, so it runs once."""

from benchmarks.archive import SMALL, real, side_by_side


def run():
    return side_by_side(real, *SMALL, runs=1)
