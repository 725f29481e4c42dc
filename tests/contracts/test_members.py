import time
from dataclasses import replace

import pytest

from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import BadInput
from coprime_ledger.terms import Role
from tests.contracts.conftest import Party, refusal, word


def test_admission_takes_a_majority_and_a_tie_is_not_one(world):
    world.admit("d", Role.HOSPITAL)
    newcomer = world.stranger()
    world.a.members.propose_admission(newcomer.card)
    world.b.members.vote(world.last_motion)
    assert newcomer.me not in world.state().members
    world.c.members.vote(world.last_motion)
    assert world.state().members[newcomer.me] == newcomer.card


def test_researchers_strangers_and_suspended_members_neither_propose_nor_vote(world):
    world.suspend(world.c)
    newcomer = world.stranger()
    world.a.members.propose_admission(newcomer.card)
    for party in world.r, newcomer, world.c:
        assert refusal(party.members.vote, world.last_motion) == "NotAVoter"
        assert refusal(party.members.propose_admission, newcomer.card) == "NotAVoter"
        assert refusal(party.members.propose_suspension, world.a.me) == "NotAVoter"
        assert refusal(party.members.propose_rotation, world.a.me, word()) == "NotAVoter"


def test_nobody_votes_twice_or_on_what_is_not_open(world):
    world.a.members.propose_admission(world.stranger().card)
    motion = world.last_motion
    assert refusal(world.a.members.vote, motion) == "AlreadyVoted"
    assert refusal(world.b.members.vote, motion + 1) == "UnknownMotion"
    world.b.members.vote(motion)
    assert refusal(world.c.members.vote, motion) == "MotionClosed"


def test_an_old_motion_cannot_bring_a_suspended_member_back(world):
    newcomer = world.stranger(role=Role.RESEARCHER)
    world.c.members.propose_admission(newcomer.card)
    old = world.last_motion
    world.a.members.propose_admission(newcomer.card)
    world.carry()
    world.suspend(newcomer)
    assert refusal(world.b.members.vote, old) == "MotionClosed"


def test_a_motion_expires(world, monkeypatch):
    world.a.members.propose_admission(world.stranger().card)
    motion, later = world.last_motion, time.time() + 31 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert refusal(world.b.members.vote, motion) == "MotionClosed"


def test_a_suspended_members_earlier_vote_stops_counting(world):
    newcomer = world.stranger()
    world.c.members.propose_admission(newcomer.card)
    motion = world.last_motion
    world.suspend(world.c)
    world.a.members.vote(motion)
    assert newcomer.me not in world.state().members


def test_the_founder_can_be_suspended_and_readmitted_like_anyone(world):
    world.suspend(world.a)
    assert world.state().voters == [world.b.me, world.c.me]
    assert refusal(world.b.members.propose_suspension, world.a.me) == "NotActive"
    changed = replace(world.a.card, role=Role.TRUSTEE)
    assert refusal(world.b.members.propose_admission, changed) == "BadCard"
    world.b.members.propose_admission(world.a.card)
    world.carry()
    assert world.state().voters == list(world.custodians)


def test_a_key_changes_only_by_vote(world):
    world.a.members.propose_rotation(world.a.me, key := word())
    assert world.state().members[world.a.me].key != key
    world.carry()
    assert world.state().members[world.a.me].key == key
    assert world.state().voters == list(world.custodians)


def test_there_is_always_a_voter():
    founder = Party(EmbeddedChain(), None, "a", Role.HOSPITAL)
    assert refusal(founder.members.propose_suspension, founder.me) == "LastVoter"
    assert refusal(Party, EmbeddedChain(), None, "r", Role.RESEARCHER) == "NotAVoter"


def test_bad_cards_are_refused(world):
    propose, card = world.a.members.propose_admission, world.stranger().card
    for name in "", "Upper", "two words", "=cmd", "<b>", "a\0b":
        assert refusal(propose, replace(card, name=name)) == "BadName"
    assert refusal(propose, replace(card, name="b")) == "NameTaken"
    assert refusal(propose, replace(card, key=bytes(32))) == "BadCard"
    assert refusal(propose, replace(card, role=0)) == "BadCard"
    assert refusal(propose, world.b.card) == "AlreadyActive"
    with pytest.raises(BadInput, match="longer than 32"):
        propose(replace(card, name="x" * 33))


def test_two_open_motions_cannot_give_one_name_to_two_members(world):
    world.a.members.propose_admission(world.stranger("twin").card)
    first = world.last_motion
    world.admit("twin", Role.RESEARCHER)
    assert refusal(world.b.members.vote, first) == "NameTaken"
