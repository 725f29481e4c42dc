"""The demo's steps."""

import hashlib
import os
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from coprime import audit
from coprime._arguments import feature_spec
from coprime._catalogue import DEFAULT_FEATURES
from coprime.datasets import Added, File
from coprime.demo import picture
from coprime.demo.phantoms import write_phantoms
from coprime.demo.report import Narrator, Report
from coprime.member import Member
from coprime.model import Model
from coprime.testnet import Testnet
from coprime_ledger.errors import BadInput
from coprime_ml.privacy import DEFAULT_EPSILON
from coprime_ml.rows import Examples
from coprime_ml.statistics import Statistics
from coprime_node.archive.adding import require_images
from coprime_node.disk import Location
from coprime_node.intake.folder import Folder, as_folder
from coprime_node.intake.labels import Split
from coprime_node.parallel import Progress
from coprime_node.studies.budget import MIN_EXACT_PATIENTS

HOSPITALS = 3
PICTURE = "coprime-demo.png"
PROBLEMS_SHOWN = 10


def run_demo(
    data: Folder | Location | None = None,
    *,
    features: str | None = None,
    keep: Location | None = None,
    narrator: Narrator | None = None,
) -> Report:
    """Run the demo on a folder of labelled images, or on phantoms.

    The picture goes into `keep`, or else into the current folder.
    """
    features = features or ("pixels" if data is None else DEFAULT_FEATURES)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="coprime-")))
        demo = _Demo(narrator or Narrator(), features)
        if not keep and not os.access(".", os.W_OK):
            raise BadInput(f"{PICTURE} cannot be written here.", hint="Name a folder with --keep.")
        folder = demo.read(data, scratch / "phantoms")
        parts = deal(folder)
        with demo.stage("testnet", "Starting a testnet"):
            testnet = stack.enter_context(Testnet.create(keep or scratch / "testnet", HOSPITALS))
        return demo.run(testnet, folder, parts, Path(keep or ".") / PICTURE, synthetic=data is None)


def deal(folder: Folder, hospitals: int = HOSPITALS) -> list[Folder]:
    """Deal whole patients out in turn. Held out are those marked test, or else a seeded fifth."""
    patients = sorted(folder.patients)
    random.Random(0).shuffle(patients)
    marked = {patient for patient in patients if folder.patients[patient] == "test"}
    held_out = marked or set(patients[: len(patients) // 5])
    patients.sort(key=held_out.__contains__)
    if (training := len(patients) - len(held_out)) < (least := hospitals * MIN_EXACT_PATIENTS):
        raise BadInput(
            f"{folder.root} has {training} training patients, and the demo needs {least}: "
            f"an exact study takes at least {MIN_EXACT_PATIENTS} from each hospital."
        )
    return [
        folder.select({p: "test" if p in held_out else "train" for p in patients[turn::hospitals]})
        for turn in range(hospitals)
    ]


@dataclass
class _Demo:
    narrator: Narrator
    features: str
    classes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str, title: str, images: int | None = None) -> Iterator[Progress]:
        start = time.perf_counter()
        with self.narrator.stage(title, images) as progress:
            yield progress
        self.seconds[name] = round(time.perf_counter() - start, 3)

    def read(self, data: Folder | Location | None, phantoms: Path) -> Folder:
        with self.stage("read", "Generating phantoms" if data is None else "Reading the labels"):
            if data is None:
                write_phantoms(phantoms)
            folder = as_folder(phantoms if data is None else data)
            require_images(folder)
            if not folder.classes:
                raise BadInput(f"{folder.root} has no labels.", hint="Add a labels.csv to it.")
            self.classes = list(feature_spec(self.features, folder.classes).classes)
        kind = "synthetic DICOM phantoms" if data is None else "images"
        self.narrator.say(
            f"{len(folder.sources):,} {kind} of {len(folder.patients):,} patients, "
            f"in the classes {', '.join(self.classes)}."
        )
        return folder

    def run(
        self, testnet: Testnet, folder: Folder, parts: list[Folder], path: Path, synthetic: bool
    ) -> Report:
        say, hospitals = self.narrator.say, testnet.hospitals
        say(f"{hospitals[0].name} deployed the contracts. The other members were admitted by vote.")
        say(f"Each encoder matches the RTL on {hospitals[0].selftest():,} vectors.")

        with self.stage("archive", "De-identifying and archiving", len(folder.sources)) as progress:
            owned = [
                (hospital, hospital.datasets.add(part, "demo", progress=progress))
                for hospital, part in zip(hospitals, parts, strict=True)
            ]
        first, images = owned[0][1].dataset, sum(added.images for _, added in owned)
        say(f"{images:,} files are stored as {first.threshold}-of-{len(first.holders)} shares.")
        if held := sum(added.held for _, added in owned):
            say(f"{held:,} files are held for a steward's review, and stay out of the studies.")
        problems = [*map(str, folder.problems), *(str(p) for _, a in owned for p in a.problems)]
        for problem in problems[:PROBLEMS_SHOWN]:
            say(f"Left out: {problem}")
        if len(problems) > PROBLEMS_SHOWN:
            say(f"Left out: {len(problems) - PROBLEMS_SHOWN:,} more, which --json lists.")

        with self.stage("features", f"Computing {self.features} features", images) as progress:
            training = self.examples(owned, "train", progress)
            held_out = Examples.pool(self.examples(owned, "test", progress))
        with self.stage("seal", "Sealing the training rows"):
            for hospital, added in owned:
                sealed = hospital.datasets.seal(
                    added.dataset, features=self.features, classes=self.classes
                )
        custodians = ", ".join(sealed.custodians)
        say(f"The custodians are {custodians}. It takes two together to read the rows.")

        with self.stage("private_study", "Running the private blind study"):
            private = self.study(testnet, owned, exact=False)
        say(f"The owners approved. Each patient is covered at ε = {DEFAULT_EPSILON:g}, δ = 1e-5.")
        with self.stage("federated_study", "Running the private federated study"):
            federated = self.study(testnet, owned, exact=False, method="federated")
        say("Each hospital trained at home, and only sums of masked, noised updates were opened.")
        with self.stage("exact_study", "Running the exact study"):
            exact = self.study(testnet, owned, exact=True)
        say(
            "The exact study is NOT PRIVATE: approving it gives up the private studies' "
            "guarantee for these patients. It is here for comparison."
        )

        with self.stage("restore", f"Restoring without {hospitals[0].name}'s block store"):
            with testnet.without_blocks(hospitals[0]):
                back = [_digests(owner.datasets.files(added.dataset)) for owner, added in owned]
            sent = [_digests(h.datasets.preview(p)) for h, p in zip(hospitals, parts, strict=True)]
        same = sum((one & other).total() for one, other in zip(back, sent, strict=True))
        say(f"{same:,} of {images:,} files came back, byte for byte.")

        with self.stage("audit", "Auditing the trail, with no keys"):
            verdict = audit.verify(testnet.ledger, testnet.fingerprint)
        for line in str(verdict).splitlines():
            say(line)

        with self.stage("evaluate", "Evaluating on the held-out patients"):
            pooled = Examples.pool(training)
            alone = zip(hospitals, training, strict=True)
            scores = {owner.name: Model.fit(own).evaluate(held_out) for owner, own in alone}
            plaintext = Model.fit(pooled).evaluate(held_out)
            identical = exact.statistics == Statistics.of_rows(pooled)
            file = next(hospitals[0].datasets.files(first))
            share = next(hospitals[1].datasets.shares(first))
            picture.draw(path, file.data, share, hospitals[1].name)
        return Report(
            synthetic=synthetic,
            features=self.features,
            images=images,
            patients=sum(added.patients for _, added in owned),
            held_out_images=len(held_out),
            problems=tuple(problems),
            epsilon=DEFAULT_EPSILON,
            alone=scores,
            blind_private=private.evaluate(held_out),
            federated_private=federated.evaluate(held_out),
            blind_exact=exact.evaluate(held_out),
            plaintext=plaintext,
            statistics_identical=identical,
            restored=back == sent,
            audit_ok=verdict.ok,
            transactions=testnet.transactions,
            seconds=self.seconds,
            picture=path,
        )

    def examples(
        self, owned: list[tuple[Member, Added]], split: Split, progress: Progress
    ) -> list[Examples]:
        """The demo plays every hospital, so it can pool what a real consortium never would."""
        return [
            hospital.datasets.examples(
                added.dataset,
                split,
                features=self.features,
                classes=self.classes,
                progress=progress,
            )
            for hospital, added in owned
        ]

    def study(
        self,
        testnet: Testnet,
        owned: list[tuple[Member, Added]],
        exact: bool,
        method: str = "blind",
    ) -> Model:
        study = testnet.researcher.studies.propose(
            [added.dataset for _, added in owned],
            features=self.features,
            classes=self.classes,
            method=method,
            privacy="exact" if exact else "private",
        )
        for hospital, _ in owned:
            hospital.studies.approve(study, allow_exact=exact)
        return testnet.researcher.studies.result(study)


def _digests(files: Iterable[File]) -> Counter[tuple[str, str, bytes]]:
    return Counter((file.patient, file.label, hashlib.sha256(file.data).digest()) for file in files)
