import time
from dataclasses import replace

import numpy as np
import pytest

import coprime
from coprime import BadInput, Examples, Refused, Statistics, Unavailable
from coprime_ml.privacy import RHO_UNIT, rho_of
from coprime_ml.rows import LABEL_SCALE, SCALE
from coprime_ml.statistics import RING
from coprime_node.flower.carrier import Answers
from coprime_node.studies import budget, gate
from coprime_node.studies.plan import Plan
from coprime_node.vault import Vault


def propose(testnet, datasets, **terms):
    return testnet.researcher.studies.propose(datasets, features="pixels", **terms)


def approved(testnet, datasets, **terms):
    study = propose(testnet, datasets, **terms)
    for owner in study.owners:
        testnet.member(owner).studies.approve(study, allow_exact=True)
    return study


def run(testnet, datasets, **terms):
    return testnet.researcher.studies.result(approved(testnet, datasets, **terms))


def pooled(testnet, datasets, split="train", **spec):
    owners = [(testnet.member(dataset.owner), dataset) for dataset in datasets]
    return Examples.pool(
        [h.datasets.examples(d, split, features="pixels", **spec) for h, d in owners]
    )


def trainees(scans, start, stop):
    return scans.select(dict.fromkeys(sorted(scans.patients)[start:stop], "train"))


def ask(nodes, message):
    return nodes["researcher"].carrier(message, nodes["researcher"].sync().voters)


def ready_request(testnet, nodes, study):
    """Bring a study up to its round, with a recipient whose messages go nowhere."""
    researcher = nodes["researcher"]
    carrier, researcher.carrier = researcher.carrier, lambda *_: Answers(replies=[], errors=[])
    while testnet._embedded.step():
        pass
    researcher.carrier = carrier
    return Plan.read(researcher, researcher.sync().study(bytes.fromhex(study.id))).request()


def test_an_exact_study_opens_the_training_rows_statistics_and_no_held_out_row(testnet, datasets):
    model = run(testnet, datasets, privacy="exact")
    assert model.statistics == Statistics.of_rows(pooled(testnet, datasets))
    assert model.statistics.counts.sum() == pytest.approx(60, abs=0.1)
    assert "not private" in repr(model)


def test_a_private_release_has_the_promised_noise_and_no_second_moments(testnet, datasets):
    exact = Statistics.of_rows(pooled(testnet, datasets)).entries
    releases = [run(testnet, datasets).statistics.entries for _ in range(3)]
    assert {len(release) for release in releases} == {2 + 2 * 576}
    noise = np.array([release - exact[: len(release)] for release in releases])
    # σ² = sensitivity²/2ρ, and each of three custodians adds half of it.
    promised = 1.5 * ((SCALE * LABEL_SCALE) ** 2 + LABEL_SCALE**4) / (2 * rho_of(4) / RHO_UNIT)
    # Over 3,462 draws, each of these bounds is more than six standard errors.
    assert (noise.astype(float) ** 2).mean() == pytest.approx(promised, rel=0.15)
    assert abs(noise.mean()) < 0.11 * promised**0.5
    assert abs(np.corrcoef(noise[0], noise[1])[0, 1]) < 0.19


def test_the_studys_class_list_rules_when_a_hospital_lacks_a_class(testnet, scans):
    parts = [trainees(scans, start, start + 24) for start in (0, 24, 48)]
    parts[0] = replace(parts[0], sources=tuple(s for s in parts[0].sources if s.label == "lesion"))
    datasets = [
        h.datasets.add(p, "heads").dataset for h, p in zip(testnet.hospitals, parts, strict=True)
    ]
    classes = ["Lesion", "clear"]
    model = run(testnet, datasets, privacy="exact", classes=classes)
    assert model.spec.classes == ("lesion", "clear")
    assert model.statistics == Statistics.of_rows(pooled(testnet, datasets, classes=classes))
    assert model.statistics.counts[0] > model.statistics.counts[1]
    with pytest.raises(BadInput, match="other features or classes"):
        model.evaluate(pooled(testnet, datasets[1:]))


def test_a_hospital_maps_its_class_names_onto_the_studys(testnet, scans):
    owner, names = testnet.hospitals[0], {"clear": "Unauffällig", "lesion": "herd"}
    folder = trainees(scans, 0, 20)
    own = replace(
        folder, sources=tuple(replace(s, label=names[s.label].lower()) for s in folder.sources)
    )
    dataset = owner.datasets.add(own, "heads").dataset
    study = propose(testnet, [dataset], privacy="exact", classes=["clear", "lesion"])
    assert study.unlisted_classes == ("clear", "lesion")
    assert set(owner.studies.stake(study).other_classes) == {"unauffällig", "herd"}
    with pytest.raises(Refused, match="--map"):
        owner.studies.approve(study, allow_exact=True)
    with pytest.raises(BadInput, match="no class lesoin"):
        owner.studies.approve(study, allow_exact=True, class_map={"herd": "lesoin"})
    owner.studies.approve(study, allow_exact=True, class_map={v: k for k, v in names.items()})
    assert owner.studies.stake(study).patients == 20
    expected = pooled(testnet, [owner.datasets.add(folder, "same").dataset])
    assert testnet.researcher.studies.result(study).statistics == Statistics.of_rows(expected)


def test_an_owner_who_is_no_custodian_can_go_offline_once_it_has_sealed(tmp_path, scans):
    with coprime.Testnet.create(tmp_path / "net", hospitals=2, trustees=2) as testnet:
        owner, custodians = testnet.hospitals[0], ["trustee-2", "hospital-2", "trustee-1"]
        dataset = owner.datasets.add(scans, "heads").dataset
        expected = Statistics.of_rows(pooled(testnet, [dataset]))
        owner.datasets.seal(dataset, features="pixels", custodians=custodians)
        study = approved(testnet, [dataset], privacy="exact", custodians=custodians[::-1])
        with testnet.offline(owner):
            assert testnet.researcher.studies.result(study).statistics == expected


def test_a_custodian_can_be_the_recipient(testnet, datasets):
    recipient = testnet.hospitals[0]
    study = recipient.studies.propose(datasets[1:2], features="pixels")
    testnet.hospitals[1].studies.approve(study)
    assert recipient.studies.result(study).epsilon == pytest.approx(4, abs=1e-4)
    with pytest.raises(Refused, match="Only hospital-1 receives"):
        testnet.researcher.studies.result(study)


def test_an_unapproved_study_gets_no_answer(testnet, nodes, datasets):
    study = propose(testnet, datasets)
    for owner in testnet.hospitals[:2]:
        owner.studies.approve(study)
    answers = ask(nodes, ready_request(testnet, nodes, study).to_bytes())
    assert not answers.replies
    assert answers.errors == [f"Study {study.id[:12]} still needs approval from hospital-3."] * 3
    assert testnet.researcher.studies.show(study).awaiting == "approval from hospital-3"
    with pytest.raises(Unavailable, match="approval from hospital-3"):
        testnet.researcher.studies.result(study)


def test_a_message_that_disagrees_with_the_ledger_gets_no_answer(testnet, nodes, datasets):
    request = ready_request(testnet, nodes, approved(testnet, datasets))
    for message, reason in [
        (request.model_copy(update={"round": 2}).to_bytes(), "disagree"),
        (request.model_copy(update={"inputs": bytes(32)}).to_bytes(), "disagree"),
        (request.model_copy(update={"study": bytes(32)}).to_bytes(), "no study"),
        (request.to_bytes().replace(b"{", b'{"rho":0,'), "rho: Extra inputs"),
        (request.to_bytes().replace(b"{", b'{"recipient":"me",'), "recipient: Extra inputs"),
        (b"\x80\x04N.", "cannot be read"),
        (bytes(5000), "at most"),
    ]:
        answers = ask(nodes, message)
        assert not answers.replies
        assert len(answers.errors) == 3
        assert all(reason in error for error in answers.errors)
    assert len(ask(nodes, request.to_bytes()).replies) == 3


def test_a_retry_gets_the_same_bytes_and_a_lost_reply_is_not_drawn_again(testnet, nodes, datasets):
    request = ready_request(testnet, nodes, approved(testnet, datasets)).to_bytes()
    replies = ask(nodes, request).replies
    assert (len(replies), ask(nodes, request).replies) == (3, replies)
    with nodes["hospital-1"].database as database:
        database.execute("DELETE FROM replies")
    assert ask(nodes, request).replies == replies[1:]


def test_the_recipient_sees_only_masked_terms(testnet, nodes, datasets, monkeypatch):
    seen, total = [], RING.total
    monkeypatch.setattr(type(RING), "total", lambda _, *terms: seen.append(terms) or total(*terms))
    for _ in range(2):
        run(testnet, datasets, privacy="exact")
    # The two studies use the same seals, so unmasked terms would be equal.
    first, second = seen
    assert all((one != other).mean() > 0.99 for one, other in zip(first, second, strict=True))
    assert np.array_equal(total(*first), total(*second))


def test_a_reply_changed_on_its_way_is_not_used(testnet, nodes, datasets):
    researcher, study = nodes["researcher"], approved(testnet, datasets)
    carry = researcher.carrier

    def spoiling(*asked):
        first, *others = carry(*asked).replies
        return Answers(replies=[first[:-1], *others], errors=[])

    researcher.carrier = spoiling
    with pytest.raises(Unavailable, match="reply from hospital-1"):
        testnet.researcher.studies.result(study)
    researcher.carrier = carry
    assert testnet.researcher.studies.wait(study).status == "completed"


def test_a_missing_custodian_is_named_and_awaited(testnet, nodes, datasets):
    ready_request(testnet, nodes, study := approved(testnet, datasets))
    with testnet.offline(testnet.hospitals[1]), pytest.raises(Unavailable, match="from hospital-2"):
        testnet.researcher.studies.wait(study)
    assert testnet.researcher.studies.wait(study).status == "completed"


def test_then_the_study_is_aborted_and_never_summed_over_fewer(
    testnet, nodes, datasets, monkeypatch
):
    ready_request(testnet, nodes, study := approved(testnet, datasets, wait_hours=1))
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    with testnet.offline(testnet.hospitals[1]), pytest.raises(Refused, match="want of hospital-2"):
        testnet.researcher.studies.result(study)


def test_a_refusal_or_a_suspension_closes_the_gate(testnet, nodes, datasets):
    refused = ready_request(testnet, nodes, study := approved(testnet, datasets))
    testnet.hospitals[2].studies.refuse(study)
    cancelled = ready_request(testnet, nodes, approved(testnet, datasets))
    nodes["hospital-1"].ledger.members.propose_suspension(nodes["researcher"].me)
    nodes["hospital-2"].ledger.members.vote(max(nodes["hospital-2"].sync().motions))
    for request, reason in (
        (refused, "refused by hospital-3"),
        (cancelled, "suspension of researcher"),
    ):
        with pytest.raises(Refused, match=reason):
            gate.authorise(nodes["hospital-1"], request.study)


def test_the_gate_checks_the_rings_capacity(testnet, nodes, datasets, monkeypatch):
    request = ready_request(testnet, nodes, approved(testnet, datasets))
    read_rows = gate.read_rows
    monkeypatch.setattr(
        gate, "read_rows", lambda *a: read_rows(*a).model_copy(update={"patients": 700_000})
    )
    with pytest.raises(Refused, match="2,100,000 patients"):
        gate.authorise(nodes["hospital-1"], request.study)


def test_the_gate_refuses_rows_sealed_under_another_spec(testnet, nodes, datasets):
    owner = nodes["hospital-1"]
    testnet.hospitals[0].datasets.seal("heads", features="pixels", classes=["lesion", "clear"])
    study = propose(testnet, datasets[:1])
    owner.ledger.studies.approve(bytes.fromhex(study.id), 0, *owner.sync().seals, bytes(32))
    with pytest.raises(Unavailable, match="another feature spec"):
        testnet.researcher.studies.result(study)


def test_a_spent_budget_is_refused_in_any_dataset_or_version(testnet, nodes, scans):
    owner = testnet.hospitals[0]
    dataset = owner.datasets.add(trainees(scans, 0, 10), "heads").dataset
    for _ in range(3):
        owner.studies.approve(study := approved(testnet, [dataset]))
    assert set(budget.spent(nodes[owner.name]).values()) == {3 * rho_of(4)}

    later = owner.datasets.add(trainees(scans, 10, 20), "heads").dataset
    other = owner.datasets.add(trainees(scans, 9, 15), "other").dataset
    for spent, count in (dataset, "10 of"), (later, "10 of hospital-1's 20"), (other, "1 of"):
        with pytest.raises(Refused, match=f"privacy budget of {count}"):
            owner.studies.approve(study := propose(testnet, [spent]))
        assert owner.studies.show(study).awaiting == "approval from hospital-1"
    assert len(budget.spent(nodes[owner.name])) == 10
    assert run(testnet, [dataset], epsilon=1).epsilon == pytest.approx(1, abs=1e-3)


def test_datasets_that_share_a_patient_are_refused(testnet, scans):
    add = testnet.hospitals[0].datasets.add
    datasets = [add(trainees(scans, 0, 10), "a").dataset, add(trainees(scans, 9, 20), "b").dataset]
    with pytest.raises(Refused, match="1 of hospital-1's patients are in two"):
        approved(testnet, datasets)


def test_an_exact_study_needs_an_explicit_yes_and_marks_its_patients(testnet, nodes, datasets):
    owner, study = testnet.hospitals[0], propose(testnet, datasets, privacy="exact")
    with pytest.raises(Refused, match="not private"):
        owner.studies.approve(study)
    assert not budget.released_exactly(nodes[owner.name])
    owner.studies.approve(study, allow_exact=True)
    assert len(budget.released_exactly(nodes[owner.name])) == 20
    assert set(budget.spent(nodes[owner.name]).values()) == {0}


def test_exact_cohorts_are_never_small_nor_nearly_alike(testnet, scans):
    def approve(folder):
        dataset = testnet.hospitals[0].datasets.add(folder, "heads").dataset
        return approved(testnet, [dataset], privacy="exact")

    with pytest.raises(Refused, match="at least 10 patients"):
        approve(trainees(scans, 0, 9))
    approve(trainees(scans, 0, 10))
    approve(trainees(scans, 0, 10))
    with pytest.raises(Refused, match="in only 9"):
        approve(trainees(scans, 0, 19))
    approve(twenty := trainees(scans, 0, 20))
    with pytest.raises(Refused, match="in only 1 "):
        approve(replace(twenty, sources=(replace(twenty.sources[0], label="lesion"),)))


def test_one_time_keys_are_gone_from_the_disk_after_use(testnet, nodes, datasets, monkeypatch):
    drawn, ensure = [], Vault.ensure

    def noting(vault, name, *draw):
        if name[0] == "one-time":
            ensure(vault, name)
            drawn.append(vault._find(name))
        return ensure(vault, name, *draw)

    monkeypatch.setattr(Vault, "ensure", noting)
    run(testnet, datasets)
    stored = b"".join(path.read_bytes() for path in testnet._embedded.folder.glob("*/node.db*"))
    assert len(drawn) == 3 * 3 + 4
    assert not any(key in stored for key in drawn)


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"epsilon": 0}, "ε must be"),
        ({"epsilon": float("nan")}, "ε must be"),
        ({"privacy": "none"}, "private or exact"),
        ({"privacy": "exact", "epsilon": 4}, "no ε"),
        ({"purpose": "fun"}, "public-health"),
        ({"classes": ["clear"]}, "from 2"),
        ({"slices": 0}, "slices"),
        ({"custodians": ["hospital-1", "hospital-2"]}, "3 different"),
        ({"custodians": ["hospital-1", "hospital-2", "researcher"]}, "not researcher"),
        ({"custodians": ["hospital-1", "hospital-2", "nobody"]}, "No member"),
        ({"wait_hours": -1}, "wait_hours"),
    ],
)
def test_a_bad_proposal_says_what_is_wrong(testnet, scans, terms, reason):
    testnet.hospitals[0].datasets.add(trainees(scans, 0, 2), "heads")
    with pytest.raises(coprime.CoprimeError, match=reason):
        propose(testnet, ["heads"], **terms)
