"""Standing approvals, withdrawal and rotation, through the API."""

import pytest

import coprime
from coprime import BadInput, Refused, Unavailable
from coprime_ml.privacy import rho_of
from coprime_node.signoff import Signoff
from coprime_node.studies import budget
from coprime_node.studies.sealing import read_rows

CUSTODIANS = ["hospital-2", "hospital-3", "trustee-1"]
TERMS = {"features": "pixels", "custodians": CUSTODIANS}


@pytest.fixture
def testnet(tmp_path):
    with coprime.Testnet.create(tmp_path / "net", trustees=1) as testnet:
        yield testnet


@pytest.fixture
def owner(testnet, scans):
    testnet.hospitals[0].datasets.add(scans, "heads")
    return testnet.hospitals[0]


def propose(testnet, **terms):
    return testnet.researcher.studies.propose(["heads"], **TERMS | terms)


def test_studies_run_while_the_owner_is_offline_until_the_reserve_is_spent(testnet, nodes, owner):
    given = owner.standing.add(
        ["heads"], recipients=["researcher"], studies=2, ethics="REC 2", **TERMS
    )
    assert set(budget.spent(nodes[owner.name]).values()) == {2 * rho_of(4)}
    with testnet.offline(owner):
        done = [testnet.researcher.studies.wait(propose(testnet)) for _ in range(2)]
        with pytest.raises(Unavailable, match="approval from hospital-1"):
            testnet.researcher.studies.wait(propose(testnet))
    (listed,) = owner.standing.list()
    assert (listed.id, listed.status, listed.studies) == (
        given.id,
        "spent",
        tuple(s.id for s in done),
    )
    assert (testnet.researcher.standing.list(), testnet.hospitals[1].standing.list()) == (
        (listed,),
        (),
    )

    owner.studies.approve(propose(testnet))
    assert set(budget.spent(nodes[owner.name]).values()) == {3 * rho_of(4)}
    approval = owner.studies.stake(done[0]).approval
    assert (approval.standing, approval.ethics) == (True, "REC 2")
    on_chain = nodes[owner.name].sync().study(bytes.fromhex(done[0].id)).approvals
    assert list(on_chain.values()) == [
        Signoff.find(nodes[owner.name], bytes.fromhex(given.id)).commitment
    ]
    assert coprime.audit.verify(testnet.ledger).ok


@pytest.mark.parametrize(
    "terms", [{"privacy": "exact"}, {"purpose": "commercial"}, {"classes": ["lesion", "clear"]}]
)
def test_a_study_outside_it_still_needs_the_owner_and_spends_none_of_it(testnet, owner, terms):
    given = owner.standing.add(["heads"], recipients=["researcher"], **TERMS)
    with pytest.raises(Unavailable, match="approval from hospital-1"):
        testnet.researcher.studies.wait(propose(testnet, **terms))
    assert owner.standing.list() == (given,)


def test_it_needs_the_budget_and_datasets_that_share_no_patient(owner, scans):
    with pytest.raises(Refused, match="privacy budget"):
        owner.standing.add(["heads"], recipients=["researcher"], studies=4, **TERMS)
    owner.datasets.add(scans, "again")
    with pytest.raises(Refused, match="in two of these datasets"):
        owner.standing.add(["heads", "again"], recipients=["researcher"], **TERMS)
    assert owner.standing.list() == ()


def test_revoking_it_cancels_the_study_that_was_waiting(testnet, owner):
    given = owner.standing.add(["heads"], recipients=["researcher"], studies=2, **TERMS)
    with testnet.offline(testnet.hospitals[1]), pytest.raises(Unavailable, match="hospital-2"):
        testnet.researcher.studies.wait(study := propose(testnet))
    assert "revoking" in owner.standing.revoke(given.id[:8]).status
    with pytest.raises(Refused, match="cancelled by hospital-1's revoking"):
        testnet.researcher.studies.wait(study)
    with pytest.raises(Unavailable, match="approval from hospital-1"):
        testnet.researcher.studies.wait(propose(testnet))


def test_withdrawal_cancels_studies_ends_custody_and_keeps_the_archive(
    testnet, nodes, owner, scans
):
    owner.standing.add(["heads"], recipients=["researcher"], **TERMS)
    study, (seal,) = propose(testnet, privacy="exact"), nodes[owner.name].sync().seals.values()
    blocks = read_rows(nodes[owner.name], seal).blocks
    gone = owner.datasets.withdraw("heads")
    testnet._embedded.step()
    assert testnet.researcher.studies.show(study).ending.startswith(
        "was cancelled by the withdrawal"
    )
    assert "withdrawal" in owner.standing.list()[0].status
    for node in nodes.values():
        assert ("custody", seal.id) not in node.vault
        assert not any(map(node.store.has, blocks))
    with pytest.raises(Refused, match="withdrawn"):
        propose(testnet)
    assert len(list(owner.datasets.files(gone))) == len(scans.sources)
    assert owner.datasets.add(scans, "heads").dataset.id != gone.id
    assert coprime.audit.verify(testnet.ledger).ok


def test_a_study_in_progress_survives_a_custodians_new_keys(testnet, owner):
    custodian = testnet.hospitals[1]
    owner.studies.approve(study := propose(testnet))
    with testnet.offline(testnet.hospitals[2]), pytest.raises(Unavailable):
        testnet.researcher.studies.wait(study)
    card = custodian.members.card(new_keys=True)
    assert [h.members.propose(card).carried for h in testnet.hospitals] == [False, False, True]
    assert testnet.researcher.studies.wait(study).status == "completed"
    with pytest.raises(Refused, match="already an active member"):
        owner.members.propose(card)


def test_a_steward_can_decide_while_the_researcher_is_offline(testnet, owner):
    study = propose(testnet)
    testnet._embedded.step()
    with testnet.offline(testnet.researcher):
        assert "approval" not in owner.studies.approve(study).awaiting


def test_a_study_whose_document_is_out_of_reach_is_still_listed(testnet, owner):
    study = propose(testnet)
    with testnet.offline(testnet.researcher):
        (listed,) = owner.studies.list()
    assert (listed.id, "No member within reach" in listed.problems[0]) == (study.id, True)


def test_a_failed_restore_leaves_no_folder(testnet, owner, tmp_path):
    first, second = (testnet.member(name) for name in owner.datasets.show("heads").holders[:2])
    with testnet.without_blocks(first), testnet.without_blocks(second), pytest.raises(Unavailable):
        owner.datasets.get("heads", tmp_path / "restored" / "out")
    assert not list((tmp_path / "restored").iterdir())


@pytest.mark.parametrize(
    ("text", "reason"),
    [("epsilom = 2", "The terms are"), ("epsilon = 2,5", "not TOML"), ('datasets = "a"', "list")],
)
def test_a_template_is_read_strictly(tmp_path, text, reason):
    (path := tmp_path / "study.toml").write_text('\ufeffTitle = "x"\r\nEpsilon = 2\r\n')
    assert coprime.read_template(path) == {"title": "x", "epsilon": 2}
    path.write_text(text)
    with pytest.raises(BadInput, match=reason):
        coprime.read_template(path)
