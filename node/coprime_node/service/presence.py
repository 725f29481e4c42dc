"""Keeping a deployed node reachable: its contact on the ledger, and its peers in the swarm."""

import re
import time
from pathlib import Path

from coprime_node.blocks.kubo import KuboStore
from coprime_node.contacts import MAX_ADDRESSES, TCP_ADDRESS, Contact, contacts
from coprime_node.flower import certificates, relay
from coprime_node.node import Node
from coprime_node.service.kubo import multiaddress
from coprime_node.settings import Deployment, HostPort

# Kubo forgets its peers when it restarts, so they are set again this often.
REFRESH_SECONDS = 5


class Presence:
    def __init__(self, node: Node, kubo: KuboStore, deployment: Deployment, folder: Path) -> None:
        self._node, self._kubo, self._deployment, self._folder = node, kubo, deployment, folder
        self._written, self._events, self._due = b"", -1, 0.0

    def refresh(self) -> None:
        node, state = self._node, self._node.state
        if state.count == self._events and time.monotonic() < self._due:
            return
        own = self._contact()
        self._kubo.peer_with(
            {
                contact.peer: [f"{address}/p2p/{contact.peer}" for address in contact.addresses]
                for member, contact in contacts(state).items()
                if member != node.me and contact.addresses and contact.peer != own.peer
            }
        )
        if state.is_active(node.me) and state.contacts.get(node.me) != own.to_bytes():
            node.ledger.members.announce(own.to_bytes())
        self._events, self._due = state.count, time.monotonic() + REFRESH_SECONDS

    def _supernode_key(self) -> bytes:
        """The key of the current generation, which is also put where the relay reads it."""
        node = self._node
        key = node.vault.ensure(("supernode", node.identity.generation), certificates.new_key)
        if key != self._written:
            relay.write_folder(
                self._folder, self._deployment.hub, self._deployment.hub_authority, key
            )
            self._written = key
        return key

    def _contact(self) -> Contact:
        settings = self._node.home.settings
        peer, listening = self._kubo.addresses()
        if (place := HostPort.parse(settings.address)).port:
            addresses = [multiaddress(place)]
        else:
            plain = sorted(address.partition("/p2p/")[0] for address in listening)
            addresses = [address for address in plain if re.match(TCP_ADDRESS, address)]
        flower = certificates.public_point(self._supernode_key()) if settings.role.votes else None
        return Contact(peer=peer, addresses=tuple(addresses[:MAX_ADDRESSES]), flower=flower)
