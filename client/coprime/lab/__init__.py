"""The papers' experiments. They are here to be measured, and must not be used to protect data.

Names load when they are first used, so that only those that train a network need the `torch` extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from coprime_ledger.errors import Unavailable

if TYPE_CHECKING:
    from coprime.lab.deepgan import train_cipher as train_cipher
    from coprime.lab.deepgan import train_key_generator as train_key_generator
    from coprime.lab.deepgan import train_steganography as train_steganography
    from coprime.lab.digit_network import read_with_network as read_with_network
    from coprime.lab.digit_network import train_digit_network as train_digit_network
    from coprime.lab.digits import decode_digits as decode_digits
    from coprime.lab.digits import encode_digits as encode_digits
    from coprime.lab.elgamal import decrypt_file as decrypt_file
    from coprime.lab.elgamal import encrypt_file as encrypt_file
    from coprime.lab.elgamal import write_keys as write_keys
    from coprime.lab.flows import follow_flows as follow_flows
    from coprime.lab.flows import score_flows as score_flows
    from coprime.lab.flows import train_detector as train_detector
    from coprime.lab.leakage_report import leakage as leakage
    from coprime.lab.shares import join_shares as join_shares
    from coprime.lab.shares import split_image as split_image

_MODULES = {
    "decode_digits": "digits",
    "decrypt_file": "elgamal",
    "encode_digits": "digits",
    "encrypt_file": "elgamal",
    "follow_flows": "flows",
    "join_shares": "shares",
    "leakage": "leakage_report",
    "read_with_network": "digit_network",
    "score_flows": "flows",
    "split_image": "shares",
    "train_cipher": "deepgan",
    "train_detector": "flows",
    "train_digit_network": "digit_network",
    "train_key_generator": "deepgan",
    "train_steganography": "deepgan",
    "write_keys": "elgamal",
}
_EXTRA = "pip install '.[torch]'"
_OPTIONAL = dict.fromkeys(["scipy", "sklearn", "torch"], _EXTRA)
_OPTIONAL["coincurve"] = "pip install coincurve"


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'coprime.lab' has no attribute {name!r}")
    try:
        return getattr(import_module(f"coprime.lab.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in _OPTIONAL:
            raise
        raise Unavailable(
            f"This experiment needs {package}.",
            hint=f"In Coprime's folder, run: {_OPTIONAL[package]}",
        ) from None


def __dir__() -> list[str]:
    return sorted(_MODULES)
