"""`coprime lab digits`, `shares` and `elgamal`, which turn one file into another and back."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coprime import lab
from coprime.cli.lab_options import NewFile, Quick
from coprime.cli.options import Json, group
from coprime.cli.output import report, reporting, table

if TYPE_CHECKING:
    from coprime.lab.elgamal import Converted

digits = group("Draw digits as bars, and read them back.")
shares = group("Split an image into four shares, and join them.")
elgamal = group("Encrypt an image file with elliptic-curve ElGamal.")


@digits.command()
def encode(
    digits: Annotated[str, Argument(help="Up to 100.")],
    file: NewFile,
    permuted: Annotated[bool, Option("--permuted", help="Use the paper's other order.")] = False,
    json: Json = False,
) -> None:
    """Draw digits as bars, in a PNG, JPEG or PDF file."""
    with reporting():
        lab.encode_digits(digits, file, permuted=permuted)
    report(json, {"file": file}, [f"The bars are in {file}."])


@digits.command()
def decode(
    file: Path,
    cnn: Annotated[
        Path | None,
        Option(metavar="NETWORK", help="Read up to ten digits with this, from `train`."),
    ] = None,
    json: Json = False,
) -> None:
    """Print the digits in a picture, in whichever encoding it has."""
    with reporting():
        read = lab.read_with_network(file, cnn) if cnn else lab.decode_digits(file)
    report(json, {"digits": read}, [read])


@digits.command()
def train(network: NewFile, quick: Quick = False, json: Json = False) -> None:
    """Train and save the CNN decoder, and score it beside the contour one."""
    with reporting():
        results = lab.train_digit_network(network, quick=quick)
    rows = [vars(result).values() for result in results]
    lines = table(["Decoder", "Pictures", "Tried", "Right", "Wrong"], map(list, rows), "")
    report(json, {"results": results, "network": network}, lines)


@shares.command()
def split(
    image: Path,
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    divided: Annotated[
        bool, Option("--divided", help="Divide each value, as the paper does. This hides nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Write four random shares, which XOR to the image."""
    with reporting():
        files = lab.split_image(image, folder, divided=divided)
    report(json, {"shares": files}, [f"The four shares are in {folder}."])


@shares.command()
def join(folder: Path, image: NewFile, json: Json = False) -> None:
    """Write the image back as a PNG file, from all four shares."""
    with reporting():
        lab.join_shares(folder, image)
    report(json, {"image": image}, [f"The image is in {image}."])


@elgamal.command()
def keys(secret: NewFile, public: NewFile, json: Json = False) -> None:
    """Write a new pair of keys."""
    with reporting():
        lab.write_keys(secret, public)
    report(json, {"secret": secret, "public": public}, [f"The keys are in {secret} and {public}."])


@elgamal.command()
def encrypt(public: Path, source: Path, target: NewFile, json: Json = False) -> None:
    """Encrypt a file to a public key."""
    with reporting():
        _report(json, lab.encrypt_file(public, source, target))


@elgamal.command()
def decrypt(secret: Path, source: Path, target: NewFile, json: Json = False) -> None:
    """Get a file back, byte for byte."""
    with reporting():
        _report(json, lab.decrypt_file(secret, source, target))


def _report(json: bool, done: "Converted") -> None:
    line = f"{done.read:,} bytes became {done.written:,}, in {done.cpu_seconds:.2f} CPU seconds."
    report(json, done, [line])
