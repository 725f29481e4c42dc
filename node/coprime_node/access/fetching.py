"""The grantee's side of a grant: ask for it, and get the files through a one-time key."""

import os
import time
from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Grant, Release
from coprime_ledger.terms import Purpose, owned_id, short
from coprime_node.access.terms import (
    Keys,
    Released,
    Wish,
    is_spent,
    release_context,
    require_in_force,
)
from coprime_node.archive.files import decrypt_files
from coprime_node.archive.manifest import MAX_MANIFEST
from coprime_node.crypto import envelopes
from coprime_node.node import Duty, Node
from coprime_node.vault import ONE_TIME, Name


def request(node: Node, dataset: bytes, purpose: Purpose, wish: Wish) -> bytes:
    handle = os.urandom(32)
    node.ledger.access.request(handle, dataset, purpose, node.documents.put(wish))
    return owned_id(node.me, handle)


def ask(node: Node, grant: Grant) -> int:
    """Return the number of the release to wait for. One that was cut short is taken up again."""
    require_in_force(grant, time.time())
    for last in grant.releases[-1:]:
        usable = not is_spent(node.state, grant, last, time.time())
        if usable and _secret(grant, last.number) in node.vault:
            return last.number
    number = len(grant.releases) + 1
    offer = node.offer(_secret(grant, number), release_context(grant, number))
    node.ledger.access.ask_release(grant.id, number, offer)
    return number


def files(node: Node, grant: Grant, release: Release) -> Iterator[tuple[Released, bytes]]:
    """The files' keys are never stored."""
    owner = node.signer_of(grant.owner)
    envelope = node.store.get_blob(release.envelope, MAX_MANIFEST)
    secret = node.vault[_secret(grant, release.number)]
    context = release_context(grant, release.number)
    payload = envelopes.unwrap(envelope, secret, owner, context)
    if not (released := Keys.from_bytes(payload, f"The envelope from {owner.name}").files):
        raise Refused(f"Every file of grant {short(grant.id)} has since been dropped or erased.")
    dataset = node.state.dataset(grant.dataset, release.version)
    return decrypt_files(node, dataset, released, lambda file: file.key)


def finish(node: Node, grant: Grant, release: Release) -> None:
    node.vault.destroy(_secret(grant, release.number))
    node.ledger.access.confirm_release(grant.id, release.number)


def deletions(node: Node) -> Iterator[Duty]:
    for grant in (grant for grant in node.state.grants.values() if grant.grantee == node.me):
        for release in grant.releases:
            secret = _secret(grant, release.number)
            if is_spent(node.state, grant, release, time.time()) and secret in node.vault:
                yield Duty(grant.id, "destroy its key", partial(node.vault.destroy, secret))


def _secret(grant: Grant, number: int) -> Name:
    return ONE_TIME, grant.id, number
