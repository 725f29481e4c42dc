"""Studies that run where the images live: heads, calibrations, evaluations and whole networks."""

import json

import numpy as np
import pytest
from onnxruntime import InferenceSession

import coprime
from coprime import BadInput, Examples, Refused, Unavailable
from coprime_ml.privacy import rho_of
from coprime_ml.statistics import RING
from coprime_node.flower.carrier import Answers
from coprime_node.studies import budget, classifiers, recipient, seats, secure_sum
from coprime_node.studies.plan import Plan

SHORT = {"method": "federated", "features": "pixels", "settings": {"steps": 2}}
SMALL = {"architecture": "resnet18", "settings": {"side": 32, "rounds": 1, "epochs": 1}}


def approved(testnet, datasets, **terms):
    study = testnet.researcher.studies.propose(datasets, **terms)
    for owner in study.owners:
        testnet.member(owner).studies.approve(study, allow_exact=True)
    return study


def run(testnet, datasets, **terms):
    return testnet.researcher.studies.result(approved(testnet, datasets, **terms))


def examples(testnet, split):
    return [h.datasets.examples("heads", split, features="pixels") for h in testnet.hospitals]


def plan_of(nodes, study):
    return Plan.read(node := nodes["researcher"], node.sync().study(bytes.fromhex(study.id)))


def until_round(testnet, nodes, study, round_):
    """Return that round's request, which has not been sent yet."""
    node, id_ = nodes["researcher"], bytes.fromhex(study.id)
    carry = node.carrier

    def holding_back(request, members):
        return (
            Answers(replies=[], errors=[])
            if json.loads(request)["round"] >= round_
            else carry(request, members)
        )

    node.carrier = holding_back
    testnet.settle()
    node.carrier = carry
    return recipient.checkpoint(node, id_)


def ask(nodes, request):
    return nodes["researcher"].carrier(request.to_bytes(), nodes["researcher"].sync().voters)


def test_the_masked_sum_is_the_plain_sum_and_no_term_is_plain(
    testnet, nodes, datasets, monkeypatch
):
    seen, total = [], RING.total
    monkeypatch.setattr(secure_sum, "VALUES_PER_BLOCK", 200)
    monkeypatch.setattr(type(RING), "total", lambda _, *terms: seen.extend(terms) or total(*terms))
    study = approved(testnet, datasets, **SHORT, privacy="exact")
    model, descent = testnet.researcher.studies.result(study), plan_of(nodes, study).arithmetic()
    spec, head = descent.result(descent.rehearse(examples(testnet, "train")))
    assert (model.spec, model.epsilon) == (spec, None)
    assert np.array_equal(model.head.weights, head.weights)
    # Twenty patients add up to 2^31 at most, and a masked value is uniform over 2^49.
    assert len(seen) > 3 * descent.rounds
    assert all(np.median(abs(RING.to_signed(term))) > 1 << 44 for term in seen)


def test_a_private_head_charges_once_and_each_round_has_the_promised_noise(
    testnet, nodes, datasets, monkeypatch
):
    study = approved(testnet, datasets, **SHORT)
    descent, opened, total = plan_of(nodes, study).arithmetic(), [], secure_sum.total
    monkeypatch.setattr(
        secure_sum, "total", lambda *given: opened.append(total(*given)) or opened[-1]
    )
    assert testnet.researcher.studies.result(study).epsilon == pytest.approx(4, abs=1e-3)
    assert set(budget.spent(nodes["hospital-1"]).values()) == {rho_of(4)}
    state, noise = descent.start(), []
    for round_, found in enumerate(opened, 1):
        plain = sum(descent.contribute(round_, state, own) for own in examples(testnet, "train"))
        noise += ((found - plain) / descent.party_noise(round_)).tolist()
        state = descent.absorb(round_, state, found)
    # Three parties' noise, over at least 2,300 draws: the bound is six standard errors.
    assert (len(opened), np.var(noise)) == (descent.rounds, pytest.approx(3, rel=0.18))


def test_a_round_is_answered_once_in_its_turn_and_only_for_the_recipient(testnet, nodes, datasets):
    study = approved(testnet, datasets, **SHORT)
    request, plan = until_round(testnet, nodes, study, 2), plan_of(nodes, study)
    forged = nodes["hospital-2"].store.put_blob(bytes(1000))

    def refusals(round_, parcel, size=request.size):
        answers = ask(nodes, plan.request(round_, size, parcel))
        assert (answers.replies, len(answers.errors)) == ([], 3)
        return " ".join(answers.errors)

    assert "does not decrypt" in refusals(2, forged)
    assert "does not decrypt" in refusals(2, request.parcel, request.size + 1)
    assert "cannot answer 3" in refusals(3, request.parcel)
    assert "disagree" in refusals(plan.rounds + 1, request.parcel)
    replies = ask(nodes, request).replies
    assert (len(replies), ask(nodes, request).replies) == (3, replies)
    assert "with other inputs" in refusals(2, forged)
    assert testnet.researcher.studies.wait(study).status == "completed"


def test_a_study_resumes_from_its_checkpoint_and_leaves_nothing_but_its_result(tmp_path, scans):
    with coprime.Testnet.create(net := tmp_path / "net") as testnet:
        # With one owner, two members with no data make the roster up to three.
        testnet.hospitals[2].datasets.add(scans, "heads")
        study = approved(testnet, ["heads"], **SHORT, privacy="exact")
        assert study.roster == ("hospital-3", "hospital-1", "hospital-2")
        before = len(list(net.glob("*/blocks/*")))
        until_round(testnet, testnet._embedded.nodes, study, 3)
    seats.WORKBENCHES.clear()
    with coprime.Testnet.open(net) as testnet:
        with testnet.offline(testnet.hospitals[0]), pytest.raises(Unavailable) as waiting:
            testnet.researcher.studies.wait(study)
        assert f"needs round 3 of {study.rounds}" in waiting.value.message
        assert "a reply from hospital-1." in waiting.value.hint
        model, nodes = testnet.researcher.studies.result(study), testnet._embedded.nodes
        testnet.settle()
        descent = plan_of(nodes, study).arithmetic()
        own = testnet.hospitals[2].datasets.examples("heads", "train", features="pixels")
        assert np.array_equal(
            model.head.weights, descent.result(descent.rehearse([own]))[1].weights
        )
        assert len(list(net.glob("*/blocks/*"))) == before + 4
        assert not [
            *seats.WORKBENCHES,
            *(name for node in nodes.values() for name in node.vault.names("one-time")),
        ]
        stored = b"".join(block.read_bytes() for block in net.glob("*/blocks/*"))
        assert b"velocity" not in stored
        assert coprime.audit.verify(testnet.ledger).ok


def test_a_hospital_that_drops_out_is_named_and_the_study_aborted(
    testnet, nodes, datasets, pass_days
):
    until_round(testnet, nodes, study := approved(testnet, datasets, **SHORT), 2)
    pass_days(1.1)
    with testnet.offline(testnet.hospitals[1]), pytest.raises(Refused, match="want of hospital-2"):
        testnet.researcher.studies.wait(study)


def test_an_erasure_or_the_recipient_ends_a_study_between_rounds(testnet, nodes, datasets, scans):
    studies = [approved(testnet, datasets, **SHORT) for _ in range(2)]
    requests = [until_round(testnet, nodes, study, 2) for study in studies]
    assert testnet.researcher.studies.refuse(studies[0]).status == "aborted"
    with testnet.paused(testnet.researcher):
        testnet.hospitals[0].patients.erase(
            next(testnet.hospitals[0].datasets.files("heads")).patient
        )
    for request, why in zip(requests, ["was aborted", "an erasure at hospital-1"], strict=True):
        assert [why in error for error in ask(nodes, request).errors] == [True] * 3


def test_a_calibration_and_its_blind_study_cost_one_default_study_together(
    testnet, nodes, datasets
):
    calibration = approved(testnet, datasets, method="calibration", features="pixels")
    testnet.researcher.studies.wait(calibration)
    model = run(testnet, datasets, calibration=calibration)
    assert (bool(model.spec.centre), model.epsilon) == (True, pytest.approx(4, abs=1e-3))
    assert set(budget.spent(nodes["hospital-1"]).values()) == {rho_of(4)}
    assert [step.method for step in model.lineage.studies] == ["blind", "calibration"]
    assert 0 <= model.evaluate(Examples.pool(examples(testnet, "test"))).accuracy <= 1


def test_a_spec_from_reference_images_is_what_the_owners_seal_under(testnet, datasets, tmp_path):
    coprime.write_phantoms(tmp_path / "public", 20, seed=5)
    assert (
        coprime.fit_calibration(
            tmp_path / "public", tmp_path / "spec.json", features="pixels", directions=8
        )[1]
        == ()
    )
    model = run(testnet, datasets, calibration=tmp_path / "spec.json", privacy="exact")
    pooled = Examples.pool(examples(testnet, "train")).under(model.spec)
    assert (model.head.weights.shape, model.statistics) == (
        (2, 8),
        coprime.Statistics.of_rows(pooled),
    )


def test_one_blind_release_gives_several_heads_for_nothing(testnet, nodes, datasets):
    study = approved(testnet, datasets, features="pixels", privacy="exact")
    studies = testnet.researcher.studies
    first, events = studies.result(study), len(coprime.audit.log(testnet.ledger))
    heads = [studies.result(study, head=name) for name in ("balanced", "Nearest-Mean", "ridge")]
    assert len({(m.head.weights.tobytes(), m.head.bias.tobytes()) for m in [first, *heads]}) == 4
    assert len(coprime.audit.log(testnet.ledger)) == events
    with pytest.raises(BadInput, match="no head called"):
        studies.result(study, head="forest")


def test_a_cohort_can_leave_out_the_patients_whose_budget_is_gone(testnet, nodes, scans):
    owner, ids = testnet.hospitals[0], sorted(scans.patients)
    owner.datasets.add(scans.select(dict.fromkeys(ids[:5], "train")), "heads")
    approved(testnet, ["heads"], features="pixels", epsilon=7.5)
    owner.datasets.add(scans.select(dict.fromkeys(ids[:20], "train")), "heads")
    with pytest.raises(Refused, match="--leave-out-spent"):
        approved(testnet, ["heads"], **SHORT)
    for terms in SHORT, {"features": "pixels"}:
        model = run(testnet, ["heads"], **terms, leave_out_spent=True)
        stake = owner.studies.stake(model.study)
        assert (stake.patients, stake.left_out) == (15, 5)
    assert (
        sorted(budget.spent(nodes[owner.name]).values()) == [2 * rho_of(4)] * 15 + [rho_of(7.5)] * 5
    )


def test_an_evaluation_takes_models_to_a_site_that_did_not_train(testnet, nodes, scans):
    ids, (trainer, other, _) = sorted(scans.patients), testnet.hospitals
    splits = dict.fromkeys(ids[:25], "train") | dict.fromkeys(ids[25:40], "test")
    own = trainer.datasets.add(scans.select(splits), "heads").dataset
    new = other.datasets.add(scans.select(dict.fromkeys(ids[40:], "test")), "heads").dataset
    models = [
        run(testnet, [own], **terms)
        for terms in ({"features": "pixels", "privacy": "exact"}, SHORT)
    ]
    studies = [model.study for model in models]
    with pytest.raises(Refused, match="trained on 25 of these patients"):
        approved(testnet, [own, new], models=studies, all_patients=True)

    exact = testnet.researcher.studies.validation(
        approved(testnet, [own, new], models=studies, privacy="exact")
    )
    for model, found in zip(models, exact, strict=True):
        assert (found.model, found.pooled.patients) == (model.study, 50)
        for site in trainer, other:
            held_out = site.datasets.examples("heads", "test", features="pixels")
            right = (
                model.head.probabilities(held_out.under(model.spec).features).argmax(1)
                == held_out.labels
            )
            by_patient = np.average(right, weights=held_out.weights() ** 2)
            assert found.sites[site.name].accuracy.value == pytest.approx(by_patient, abs=1e-6)
    (private,) = testnet.researcher.studies.validation(
        approved(testnet, [new], models=studies[:1], all_patients=True)
    )
    assert private.pooled.confusion != exact[0].sites[other.name].confusion
    assert set(budget.spent(nodes[other.name]).values()) == {rho_of(4)}


def test_a_site_evaluates_only_the_model_that_the_ledger_has(testnet, datasets, monkeypatch):
    model = run(testnet, datasets[:1], features="pixels")
    start = recipient._start
    monkeypatch.setattr(
        recipient, "_start", lambda *given: {k: v[::-1].copy() for k, v in start(*given).items()}
    )
    with pytest.raises(Unavailable, match="not the one on the ledger"):
        testnet.researcher.studies.wait(approved(testnet, datasets, models=[model.study]))


def test_a_whole_network_far_larger_than_a_message_is_trained_from_a_head(
    testnet, nodes, datasets, scans, tmp_path
):
    head = run(
        testnet, datasets[:2], method="federated", features="resnet18", settings={"steps": 1}
    )
    sizes, carry = [], nodes["researcher"].carrier
    nodes["researcher"].carrier = lambda *asked: (
        sizes.extend(map(len, (got := carry(*asked)).replies)) or got
    )
    model = run(testnet, datasets[:2], **SMALL, warm_start=head.study)
    assert (model.kind, model.epsilon, len(model.lineage.studies)) == ("resnet18 network", None, 2)
    model.save(tmp_path / "model.safetensors")
    assert max(sizes) < 4000 < 40_000_000 < (tmp_path / "model.safetensors").stat().st_size
    arrays = coprime.Model.load(tmp_path / "model.safetensors")._classifier.arrays
    assert arrays["body.bn1.num_batches_tracked"].dtype == np.int64
    model.export(tmp_path / "model.onnx")
    graph, file = InferenceSession(tmp_path / "model.onnx"), scans.root / scans.sources[0].file
    (exported,) = graph.run(None, {"images": model.onnx_input(file)})
    assert np.allclose(exported, [*next(model.predict(file)).probabilities.values()], atol=1e-3)
    at_home = testnet.hospitals[2].datasets.evaluate("heads", model)
    (found,) = testnet.researcher.studies.validation(
        approved(testnet, datasets[2:], models=[model.study], epsilon=7)
    )
    assert (at_home.patients, list(found.sites)) == (5, ["hospital-3"])


def test_a_hospital_trains_only_what_it_has_installed_and_allows(testnet, datasets, monkeypatch):
    study, owner = testnet.researcher.studies.propose(datasets, **SMALL), testnet.hospitals[0]
    with pytest.raises(Refused, match="not private"):
        owner.studies.approve(study)
    with monkeypatch.context() as patch:
        patch.setattr(classifiers, "find_spec", lambda _: None)
        with pytest.raises(Unavailable, match=r"pip install '.\[torch\]'"):
            owner.studies.approve(study, allow_exact=True)
    settings = json.loads((owner.home / "node.json").read_text())
    (owner.home / "node.json").write_text(json.dumps(settings | {"architectures": ["cryptodl"]}))
    assert "does not allow the architecture resnet18" in owner.studies.stake(study).obstacle
    with pytest.raises(Refused, match="does not allow"):
        owner.studies.approve(study, allow_exact=True)


def test_a_document_cannot_do_what_its_terms_hide(testnet, nodes, datasets):
    network = plan_of(nodes, testnet.researcher.studies.propose(datasets, **SMALL)).study.terms
    for terms, why in (
        (network._replace(exact=False, rho=1000), "without noise"),
        (network._replace(federated=False), "One is blind"),
    ):
        nodes["researcher"].ledger.studies.propose(terms)
        with pytest.raises(BadInput, match=why):
            testnet.hospitals[0].studies.approve(list(nodes["researcher"].sync().studies)[-1].hex())


def test_a_bad_federated_proposal_says_what_is_wrong(testnet, datasets):
    for terms, why in [
        ({"method": "swarm"}, "Choose blind, federated"),
        ({"method": "calibration", "privacy": "exact"}, "must be private"),
        ({"method": "evaluate"}, "one or more models"),
        ({"models": ["00000000"]}, "No one study"),
        ({"settings": {"steps": 3}}, "blind takes no settings"),
        (SHORT | {"settings": {"stride": 3}}, "no setting stride"),
        (SHORT | {"settings": {"steps": 10**6}}, "steps"),
        ({"architecture": "alexnet"}, "Choose from resnet18"),
        (SMALL | {"privacy": "private"}, "without privacy"),
        (SMALL | {"features": "pixels"}, "takes no features"),
        ({"rounds": 3}, "rounds"),
    ]:
        with pytest.raises(BadInput, match=why):
            testnet.researcher.studies.propose(datasets, **terms)


def test_the_noises_cost_is_estimated_before_anything_is_proposed(testnet, datasets):
    estimate, events = testnet.researcher.studies.estimate, testnet.transactions
    few, more = (estimate(part, features="pixels") for part in (datasets[:1], datasets))
    assert (few.patients, more.patients) == (20, 60)
    assert 0.5 < few.expected["federated"] < more.expected["federated"] < 0.9
    assert estimate(datasets, epsilon=0.1).worthwhile is False
    assert (more.method, estimate(datasets, privacy="exact")) == ("federated", None)
    assert testnet.transactions == events
