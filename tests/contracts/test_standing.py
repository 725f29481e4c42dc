import pytest

from coprime_ledger.terms import Allowance, Purpose, owned_id
from tests.contracts.conftest import refusal, word

RHO = 373143


def allowance(world, *seals):
    expiry = world.events()[-1].time + 10 * 24 * 3600
    return Allowance(seals, (world.r.me,), 1 << Purpose.RESEARCH, 2 * RHO, expiry, word())


def give(owner, allowance):
    owner.studies.give_standing(handle := word(), allowance)
    return owned_id(owner.me, handle)


@pytest.fixture
def dataset(world):
    return world.dataset(world.a)


@pytest.fixture
def standing(world, dataset):
    return give(world.a, allowance(world, world.seal(world.a, dataset)))


def test_studies_spend_the_reserve_and_no_more(world, dataset, standing):
    for _ in range(2):
        world.r.studies.use_standing(study := world.propose(world.terms(dataset)), standing)
        assert not world.state().study(study).unapproved
    assert world.state().standings[standing].left == 0
    cheap = world.propose(world.terms(dataset)._replace(rho=1))
    assert refusal(world.r.studies.use_standing, cheap, standing) == "ReserveSpent"


def test_one_study_cannot_use_it_twice(world, dataset, standing):
    world.r.studies.use_standing(study := world.propose(world.terms(dataset)), standing)
    assert refusal(world.r.studies.use_standing, study, standing) == "AlreadyDone"


def test_it_covers_only_what_it_names_and_never_an_exact_study(world, dataset, standing):
    terms, other = world.terms(dataset), world.dataset(world.a)
    for changed, error in [
        (terms._replace(exact=True, rho=0), "NotCovered"),
        (terms._replace(purpose=Purpose.COMMERCIAL), "NotCovered"),
        (terms._replace(roster=world.custodians[::-1]), "WrongSeal"),
        (world.terms(other), "WrongSeal"),
        (world.terms(dataset, other), "WrongSeal"),
        (world.terms(world.dataset(world.b)), "NotAnOwner"),
    ]:
        study = world.propose(changed)
        assert refusal(world.r.studies.use_standing, study, standing) == error
        state = world.state()
        assert not state.covered(state.standings[standing], state.study(study))
    assert refusal(world.b.studies.use_standing, study, standing) == "WrongSeat"
    assert refusal(world.r.studies.use_standing, study, word()) == "NotInForce"
    world.r = world.b
    assert refusal(world.b.studies.use_standing, world.propose(terms), standing) == "NotCovered"


def test_it_expires(world, dataset, standing, pass_days):
    study = world.propose(world.terms(dataset))
    pass_days(11)
    assert refusal(world.r.studies.use_standing, study, standing) == "Expired"


def test_revoking_it_stops_the_studies_that_rest_on_it(world, dataset, standing):
    world.r.studies.use_standing(study := world.propose(world.terms(dataset)), standing)
    world.keyed(study)
    assert refusal(world.b.studies.revoke_standing, standing) == "NotItsGiver"
    world.a.studies.revoke_standing(standing)
    assert refusal(world.a.studies.revoke_standing, standing) == "NotInForce"
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "NotInForce"
    assert world.state().study(study).status == "cancelled"


def test_a_suspension_ends_it_for_good(world, dataset, standing):
    world.suspend(world.a)
    world.b.members.propose_admission(world.a.card)
    world.carry()
    study = world.propose(world.terms(dataset))
    assert refusal(world.r.studies.use_standing, study, standing) == "NotInForce"
    assert "suspension" in world.state().standings[standing].ended


def test_withdrawing_any_of_its_datasets_ends_it(world, dataset):
    other = world.dataset(world.a)
    standing = give(world.a, allowance(world, *(world.seal(world.a, d) for d in (dataset, other))))
    world.a.datasets.withdraw(other)
    study = world.propose(world.terms(dataset))
    assert refusal(world.r.studies.use_standing, study, standing) == "Withdrawn"
    assert "withdrawal" in world.state().standings[standing].ended


def test_a_bad_or_repeated_allowance_is_refused(world, dataset):
    good = allowance(world, seal := world.seal(world.a, dataset))
    for changes in [
        {"seals": ()},
        {"seals": (seal, world.seal(world.a, dataset))},
        {"recipients": ()},
        {"purposes": 0},
        {"purposes": 16},
        {"reserve": 0},
    ]:
        assert refusal(give, world.a, good._replace(**changes)) == "BadAllowance"
    assert refusal(give, world.b, good) == "BadAllowance"
    assert refusal(give, world.r, good) == "NotAHospital"
    world.a.studies.give_standing(handle := word(), good)
    assert refusal(world.a.studies.give_standing, handle, good) == "StandingExists"
