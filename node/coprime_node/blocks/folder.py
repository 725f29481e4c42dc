"""The embedded block store."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from coprime_node.blocks.store import MAX_BLOCK, BlockStore, Cid, cid_text
from coprime_node.disk import sync_names, write_whole


class FolderStore(BlockStore):
    """Blocks as files named by their CIDs. `swarm` lists the other members' folders."""

    def __init__(self, folder: Path, swarm: Callable[[], Iterable[Path]] = tuple) -> None:
        self.folder, self._swarm = folder, swarm

    def has(self, cid: Cid) -> bool:
        return (self.folder / cid_text(cid)).exists()

    def remove(self, cid: Cid) -> None:
        (self.folder / cid_text(cid)).unlink(missing_ok=True)

    def flush(self) -> None:
        if self.folder.exists():
            sync_names(self.folder)

    def write(self, cid: Cid, block: bytes) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        write_whole(self.folder / cid_text(cid), block)

    def _local(self, cid: Cid) -> bytes | None:
        return _read(self.folder, cid)

    def _copies(self, cid: Cid) -> Iterator[bytes]:
        for folder in dict.fromkeys([self.folder, *self._swarm()]):
            if (block := _read(folder, cid)) is not None:
                yield block


def _read(folder: Path, cid: Cid) -> bytes | None:
    try:
        with (folder / cid_text(cid)).open("rb") as file:
            return file.read(MAX_BLOCK + 1)
    except OSError:
        return None
