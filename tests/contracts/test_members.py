from dataclasses import replace

import pytest
from eth_account import Account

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
    for party, error in (world.r, "NotAVoter"), (world.c, "NotAVoter"), (newcomer, "UnknownSender"):
        assert refusal(party.members.vote, world.last_motion) == error
        assert refusal(party.members.propose_admission, newcomer.card) == error
        assert refusal(party.members.propose_suspension, world.a.me) == error
        assert refusal(party.members.propose_rotation, world.a.with_new_keys()) == error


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


def test_a_motion_expires(world, pass_days):
    world.a.members.propose_admission(world.stranger().card)
    pass_days(31)
    assert refusal(world.b.members.vote, world.last_motion) == "MotionClosed"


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


def test_keys_change_only_by_vote_and_then_the_old_ones_do_nothing(world):
    dataset, new = world.dataset(world.a), Account.create()
    world.a.members.propose_rotation(card := replace(world.a.card, sender=new.address, key=word()))
    assert world.state().members[world.a.me] == world.a.card
    world.carry()
    assert world.state().members[world.a.me] == card
    assert refusal(world.a.datasets.withdraw, dataset) == "UnknownSender"
    world.a.account = new
    world.a.datasets.withdraw(dataset)
    assert world.events()[-1].actor == world.a.me
    assert world.state().voters == list(world.custodians)


def test_only_active_members_announce_and_only_briefly(world):
    world.r.members.announce(b"here")
    assert world.state().contacts == {world.r.me: b"here"}
    assert refusal(world.r.members.announce, bytes(1025)) == "ContactTooLong"
    world.suspend(world.r)
    assert refusal(world.r.members.announce, b"there") == "NotActive"


def test_there_is_always_a_voter(chain):
    founder = Party(chain, None, "a", Role.HOSPITAL)
    assert refusal(founder.members.propose_suspension, founder.me) == "LastVoter"
    assert refusal(Party, chain, None, "r", Role.RESEARCHER) == "NotAVoter"


def test_bad_cards_are_refused(world):
    propose, card = world.a.members.propose_admission, world.stranger().card
    for name in "", "Upper", "two words", "=cmd", "<b>", "a\0b":
        assert refusal(propose, replace(card, name=name)) == "BadName"
    assert refusal(propose, replace(card, name="b")) == "NameTaken"
    assert refusal(propose, replace(card, key=bytes(32))) == "BadCard"
    assert refusal(propose, replace(card, role=0)) == "BadCard"
    assert refusal(propose, replace(card, sender=world.b.me)) == "BadCard"
    assert refusal(propose, world.b.card) == "AlreadyActive"
    with pytest.raises(BadInput, match="longer than 32"):
        propose(replace(card, name="x" * 33))


def test_two_open_motions_cannot_give_one_name_to_two_members(world):
    world.a.members.propose_admission(world.stranger("twin").card)
    first = world.last_motion
    world.admit("twin", Role.RESEARCHER)
    assert refusal(world.b.members.vote, first) == "NameTaken"
