"""Members act at random. The contracts must accept exactly what a plain model of the rules does,
and the auditor must agree with everything that they accept."""

import random
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from coprime import audit
from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import Reverted
from coprime_ledger.index import in_memory
from coprime_ledger.terms import DAY, Role, owned_id
from tests.contracts.conftest import World, offer, word

CHANCE = st.integers(0, 1 << 32).map(random.Random)


@dataclass
class Request:
    id: bytes
    grantee: object
    stage: str = "requested"
    expiry: float = 0
    asked: int = 0
    released: int = 0


class Consortium(RuleBasedStateMachine):
    """Hospital a has one dataset. Most steps are by the member who should take them."""

    def __init__(self, pass_days, outcomes):
        super().__init__()
        self.pass_days, self.outcomes = pass_days, outcomes
        self.world = world = World(EmbeddedChain())
        world.admit("d", Role.TRUSTEE)
        self.owner, self.handle, self.index = world.a, word(), in_memory(world.a)
        self.owner.datasets.register(self.handle, 1, world.version())
        self.id, self.latest, self.retired = owned_id(world.a.me, self.handle), 1, 0
        self.holders, self.owed = list(world.voters), dict.fromkeys(world.voters, time.time())
        self.suspended, self.requests = set(), []
        self.request(random.Random(1))

    def anyone(self, chance, likely=None):
        return likely if likely and chance.random() < 0.8 else chance.choice(self.world.parties)

    def attempt(self, party, allowed, call, *arguments):
        allowed = bool(allowed) and (
            party not in self.suspended or call.__name__ == "notice_erasure"
        )
        with nullcontext() if allowed else pytest.raises(Reverted):
            call(*arguments)
        self.outcomes[call.__name__, allowed] += 1
        return allowed

    @rule(chance=CHANCE)
    def request(self, chance):
        party, handle = self.anyone(chance, self.world.r), word()
        if self.attempt(
            party, party is not self.owner, party.access.request, handle, self.id, 0, word()
        ):
            self.requests.append(Request(owned_id(party.me, handle), party))

    @rule(chance=CHANCE)
    def decide(self, chance):
        party, request = self.anyone(chance, self.owner), chance.choice(self.requests[-2:])
        mine, expiry = party is self.owner, int(time.time()) + 5 * DAY
        allowed = mine and request.stage == "requested" and self.latest > self.retired
        if self.attempt(
            party, allowed, party.access.grant, request.id, self.latest, expiry, word()
        ):
            request.stage, request.expiry = "granted", expiry
        elif mine and chance.random() < 0.3 and request.stage != "cancelled":
            allowed = request.stage == "granted"
            if self.attempt(party, allowed, party.access.revoke, request.id):
                request.stage = "revoked"

    @rule(chance=CHANCE)
    def fetch(self, chance):
        request = chance.choice([r for r in self.requests if r.expiry] or self.requests)
        in_force = request.stage == "granted" and time.time() < request.expiry
        party = self.anyone(chance, request.grantee)
        ask = party.access.ask_release, request.id, request.asked + 1, offer()
        request.asked += self.attempt(party, in_force and party is request.grantee, *ask)
        party, version = self.anyone(chance, self.owner), chance.randint(1, self.latest)
        allowed = (
            in_force
            and party is self.owner
            and request.asked > request.released
            and version > self.retired
        )
        if self.attempt(
            party, allowed, party.access.release, request.id, request.asked, version, word()
        ):
            request.released = request.asked

    @rule(chance=CHANCE)
    def hold(self, chance):
        party = self.anyone(chance, chance.choice(self.holders))
        holder = chance.choice(self.holders)
        about = self.id, self.latest
        if self.attempt(party, party in self.owed, party.datasets.give_receipt, *about):
            del self.owed[party]
        elif self.attempt(
            party,
            party in (self.owner, *self.holders) and holder not in self.owed,
            *(party.datasets.report_loss, *about, holder.me),
        ):
            self.owed[holder] = time.time()

    @rule(chance=CHANCE)
    def replace(self, chance):
        spare = next(p for p in self.world.parties if p.card.role.votes and p not in self.holders)
        party = self.anyone(chance, chance.choice([spare, self.owner]))
        holder = chance.choice(self.holders)
        vacant = (
            holder in self.suspended or time.time() > self.owed.get(holder, time.time()) + 3 * DAY
        )
        allowed = spare not in self.suspended and (
            party is self.owner or (vacant and party is spare)
        )
        if self.attempt(
            party, allowed, party.datasets.replace_holder, self.id, self.latest, holder.me, spare.me
        ):
            self.holders[self.holders.index(holder)] = spare
            self.owed = {h: since for h, since in self.owed.items() if h is not holder} | {
                spare: time.time()
            }

    @rule(chance=CHANCE)
    def erase(self, chance):
        party = self.anyone(chance, self.owner)
        if self.attempt(
            party,
            party is self.owner,
            party.datasets.notice_erasure,
            word(),
            {self.id: self.latest},
        ):
            self.retired = self.latest
        version = self.world.version(holders=tuple(holder.me for holder in self.holders))
        register = self.owner.datasets.register, self.handle, self.latest + 1, version
        if self.attempt(self.owner, self.suspended.isdisjoint(self.holders), *register):
            self.latest, self.owed = self.latest + 1, dict.fromkeys(self.holders, time.time())

    @rule(chance=CHANCE)
    def propose_a_study(self, chance):
        terms = self.world.terms(self.id)._replace(
            versions=(version := chance.randint(1, self.latest),)
        )
        allowed = version > self.retired and self.suspended.isdisjoint(self.world.voters)
        self.attempt(self.world.r, allowed, self.world.r.studies.propose, terms)

    @rule(chance=CHANCE)
    def suspend_or_readmit(self, chance):
        if self.suspended:
            self.owner.members.propose_admission(self.suspended.pop().card)
        else:
            self.suspended.add(party := chance.choice(self.world.parties[1:]))
            self.owner.members.propose_suspension(party.me)
            for request in self.requests:
                if request.grantee is party and request.stage in ("requested", "granted"):
                    request.stage = "cancelled"
        self.world.carry()

    @rule()
    def wait(self):
        self.pass_days(2)

    @invariant()
    def the_events_tell_the_models_story(self):
        state = self.index.sync()
        dataset = state.dataset(self.id)
        assert dataset.version.holders == tuple(holder.me for holder in self.holders)
        assert len(set(dataset.version.holders)) == 3
        assert dataset.owed.keys() == {holder.me for holder in self.owed}
        assert (dataset.number, state.retired.get(self.id, 0)) == (self.latest, self.retired)
        assert [g.stage for g in state.grants.values()] == [r.stage for r in self.requests]
        assert all(s.terms.versions[0] > self.retired for s in state.open_studies.values())

    def teardown(self):
        checks = {check.name: check for check in audit.verify(self.owner).checks}
        assert (checks["trail"].outcome, checks["rules"].outcome) == ("passed", "passed"), checks


@pytest.mark.parametrize("chain", [None], ids=["eth-tester"])
def test_the_contracts_keep_their_invariants(pass_days):
    outcomes = Counter()
    quick = settings(
        max_examples=4, stateful_step_count=45, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(lambda: Consortium(pass_days, outcomes), settings=quick)

    # Hypothesis picks its own rules, so one more walk goes on until each call has gone both ways.
    calls = "grant", "ask_release", "release", "replace_holder", "report_loss", "notice_erasure"
    walk, chance = Consortium(pass_days, outcomes), random.Random(0)
    rules = walk.request, walk.decide, walk.fetch, walk.hold, walk.replace, walk.erase
    for step in chance.choices(rules, [1, 2, 2, 4, 1, 1], k=400):
        if not (rare := [c for c in calls if not outcomes[c, True] * outcomes[c, False]]):
            break
        step(chance)
        walk.the_events_tell_the_models_story()
    walk.teardown()
    assert not rare
