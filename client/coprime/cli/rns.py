"""`coprime rns`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from coprime.cli.options import Json, group
from coprime.cli.output import listed, report, reporting, table

if TYPE_CHECKING:
    from coprime.rns import Coded

NOTICE = "An RNS image is an encoding with no key. It hides nothing, so guard it like the image."
MEASURES = {
    "entropy": "Entropy, bits",
    "with_image": "Correlation with the image",
    "horizontal": "  of horizontal neighbours",
    "vertical": "  of vertical neighbours",
    "diagonal": "  of diagonal neighbours",
}

app = group(f"Encode images in the residue number system. {NOTICE}")

Source = Annotated[Path, Argument(metavar="IN", help="A PNG, JPEG or TIFF image of 8 or 16 bits.")]
Target = Annotated[Path, Argument(metavar="OUT", help="A new PNG file.")]


@app.command(epilog=NOTICE)
def encode(source: Source, target: Target, json: Json = False) -> None:
    """Turn each pixel into its three residues."""
    from coprime import rns

    with reporting():
        _report(json, "Encoded", rns.encode(source, target))


@app.command(epilog=NOTICE)
def decode(
    source: Annotated[Path, Argument(metavar="IN", help="An RNS image.")],
    target: Target,
    json: Json = False,
) -> None:
    """Turn an RNS image back into the very same pixels."""
    from coprime import rns

    with reporting():
        _report(json, "Decoded", rns.decode(source, target))


@app.command(epilog=NOTICE)
def analyse(
    source: Source,
    plot: Annotated[
        Path | None, Argument(metavar="[PLOT]", help="A new PNG file for the plots.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare the histogram, correlations and entropy of an image, its RNS image and a share."""
    from coprime import rns

    with reporting():
        found = rns.analyse(source, plot)
    views = [vars(view) for view in (found.image, found.rns, found.sealed)]
    rows = [
        [title, *("      -" if view[name] is None else f"{view[name]:7.4f}" for view in views)]
        for name, title in MEASURES.items()
    ]
    lines = [
        *table(["", "  Image", "    RNS", " Sealed"], rows, ""),
        f"The plots are in {plot}." if plot else "For the plots, name a new PNG file as well.",
        f"A low correlation is not secrecy. {NOTICE}",
    ]
    report(json, vars(found) | {"notice": NOTICE}, lines)


def _report(as_json: bool, verb: str, coded: "Coded") -> None:
    line = (
        f"{verb} {coded.width} × {coded.height} pixels of {coded.bits} bits, "
        f"modulo {listed(coded.moduli)}, into {coded.file}."
    )
    report(as_json, vars(coded) | {"notice": NOTICE}, [line, NOTICE])
