"""From a home to a working node: making one, founding a consortium, and opening it."""

import os
from pathlib import Path

from web3 import Web3

from coprime_ledger.contract import reaching
from coprime_ledger.errors import BadInput
from coprime_ledger.ledger import endpoint, found
from coprime_node.blocks.folder import FolderStore
from coprime_node.blocks.store import BlockStore
from coprime_node.flower import certificates
from coprime_node.home import BLOCKS, CONSORTIUM, SETTINGS, Home
from coprime_node.node import Node
from coprime_node.settings import ConsortiumFile, Deployment, Settings


def open_node(path: Path) -> Node:
    """Nothing is contacted until it is needed."""
    home = Home(path)
    return Node(home, endpoint(home.consortium.rpc), _store(home))


def join(path: Path, settings: Settings, consortium: ConsortiumFile) -> None:
    """Make a home in an existing consortium. The member still has to be admitted."""
    seat = Path(consortium.testnet) / settings.name
    if consortium.testnet and seat.exists() and seat.resolve() != path.resolve():
        raise BadInput(f"The testnet already has a member called {settings.name}.")
    home = Home.create(path, settings)
    home.join(consortium)
    home.close()
    take_seat(path)


def take_seat(path: Path) -> None:
    """An embedded testnet runs the daemons of all the homes in its folder."""
    if testnet := ConsortiumFile.load(path / CONSORTIUM).testnet:
        seat = Path(testnet) / Settings.load(path / SETTINGS).name
        if not seat.exists():
            seat.unlink(missing_ok=True)
            seat.symlink_to(path.resolve())


def found_consortium(
    path: Path, settings: Settings, rpc: str, hub: str, confirmations: int
) -> None:
    """Deploy the contracts, and write the consortium file into the founder's new home."""
    if not settings.role.votes:
        raise BadInput("A consortium is founded by a hospital or a trustee.")
    web3: Web3 = endpoint(rpc)
    with reaching("chain id"):
        _ = web3.eth.chain_id
    # A founding that failed, say for want of gas, goes on with the same keys.
    unfinished = (path / SETTINGS).exists() and not (path / CONSORTIUM).exists()
    home = (
        Home(path)
        if unfinished
        else Home.create(path, settings.model_copy(update={"hosts_hub": True}))
    )
    authority = certificates.authority(home.vault.ensure(("authority",), certificates.new_key))
    deployment = Deployment(swarm_key=os.urandom(32), hub=hub, hub_authority=authority)
    ledger = found(web3, home.identity(0).sender, home.card, confirmations)
    home.join(ConsortiumFile(ledger=ledger, rpc=rpc, deployment=deployment))
    home.close()


def _store(home: Home) -> BlockStore:
    if testnet := home.consortium.testnet:
        return FolderStore(home.path / BLOCKS, lambda: Path(testnet).glob(f"*/{BLOCKS}"))
    # Imported here, so that members of an embedded testnet do not wait for it.
    from coprime_node.service.kubo import store_of

    return store_of(home)
