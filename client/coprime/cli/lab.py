"""`coprime lab`: the leakage report and DeepGAN. The groups under it have files of their own."""

from pathlib import Path
from typing import Annotated

from typer import Option

from coprime import lab
from coprime.cli import lab_files, lab_flows
from coprime.cli.lab_options import Quick
from coprime.cli.options import Images, Json, group
from coprime.cli.output import progress_bar, report, reporting, table

app = group("Run the papers' experiments. None of them is for protecting data.")
app.add_typer(lab_files.digits, name="digits")
app.add_typer(lab_files.shares, name="shares")
app.add_typer(lab_files.elgamal, name="elgamal")
app.add_typer(lab_flows.app, name="flows")


@app.command()
def leakage(
    folder: Images,
    sheet: Annotated[Path, Option(metavar="FILE", help="A new PNG file.")] = Path("leakage.png"),
    quick: Quick = False,
    json: Json = False,
) -> None:
    """Train a network against each encoding of these images, and draw what it gets back."""
    with reporting(), progress_bar("Attacking") as progress:
        found = lab.leakage(folder, sheet, quick=quick, progress=progress)
    rows = [
        (row.encoding, f"{row.psnr:.2f}", f"{row.ssim:.3f}", "leaks" if row.leaks else "")
        for row in (found.baseline, *found.encodings)
    ]
    lines = [
        f"Trained on {found.trained_on:,} images, and tested on {found.tested_on:,} of others.",
        *table(["Encoding", "PSNR, dB", "SSIM", ""], rows, ""),
        "An attack that fails proves no secrecy. One that succeeds disproves it.",
        f"The sheet is {sheet}. It shows images from the folder, so guard it as you do them.",
    ]
    report(json, vars(found) | {"sheet": sheet}, lines)


@app.command()
def cipher(
    curves: Annotated[Path | None, Option(metavar="FILE", help="Plot the errors as PNG.")] = None,
    quick: Quick = False,
    json: Json = False,
) -> None:
    """Train Alice and Bob against Eve, and time their cipher."""
    with reporting():
        trained = lab.train_cipher(curves=curves, quick=quick)
    rows = [(f"{at.step:,}", f"{at.bob:.2f}", f"{at.eve:.2f}") for at in trained.curve[::5]]
    lines = [
        "Wrong bits in 16, where guessing gives 8:",
        *table(["Step", "Bob", "Eve"], rows, ""),
        f"A new and deeper Eve, trained afterwards, gets {trained.new_eve:.2f} wrong.",
        *(
            f"At {at.side} × {at.side}, a CPU second encrypts {at.encrypted:.1f} images or "
            f"decrypts {at.decrypted:.1f}, with {at.wrong_pixels:.4%} of pixels wrong."
            for at in trained.throughput
        ),
    ]
    report(json, trained, lines)


@app.command()
def keygen(quick: Quick = False, json: Json = False) -> None:
    """Train the dense-block key generator, and put its keys to NIST's tests of randomness."""
    with reporting():
        tested = lab.train_key_generator(quick=quick)
    sources = tested.passed
    rows = [(test, *(counts[test] for counts in sources.values())) for test in sources["system"]]
    lines = [
        f"Of {tested.sequences} sequences of {tested.bits:,} bits, {tested.needed} should pass:",
        *table(["Test", *map(str.title, sources)], rows, ""),
        "The generator's keys follow from a seed. Passing these tests does not make them secret.",
    ]
    report(json, tested, lines)


@app.command()
def stego(folder: Images, quick: Quick = False, json: Json = False) -> None:
    """Train networks to hide bits in these images and find them again."""
    with reporting():
        hidden = lab.train_steganography(folder, quick=quick)
    lines = [
        f"In {hidden.images:,} images of other patients, at {hidden.bits_per_pixel} bits a pixel, "
        f"the PSNR is {hidden.psnr:.1f} dB and {hidden.bit_error_rate:.3%} of bits are wrong.",
        f"A new steganalyst tells which images hide something {hidden.detected:.1%} of the time.",
    ]
    report(json, hidden, lines)
