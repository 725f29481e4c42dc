"""Coprime: hospitals archive medical images and train classifiers together, on encrypted shares.

Names load when they are first used, so that `coprime --help` and the auditor wait for nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coprime import audit as audit
    from coprime import lab as lab
    from coprime import rns as rns
    from coprime._catalogue import Dataset as Dataset
    from coprime.access import Request as Request
    from coprime.demo.phantoms import write_phantoms as write_phantoms
    from coprime.demo.run import run_demo as run_demo
    from coprime.intake import check as check
    from coprime.intake import deidentify as deidentify
    from coprime.member import Member as Member
    from coprime.model import Model as Model
    from coprime.reference import fit_calibration as fit_calibration
    from coprime.studies import Study as Study
    from coprime.template import read_template as read_template
    from coprime.testnet import Testnet as Testnet
    from coprime.tuning import tune as tune
    from coprime_ledger.errors import BadInput as BadInput
    from coprime_ledger.errors import CoprimeError as CoprimeError
    from coprime_ledger.errors import Refused as Refused
    from coprime_ledger.errors import Unavailable as Unavailable
    from coprime_ml.networks.architectures import Architecture as Architecture
    from coprime_ml.rows import Examples as Examples
    from coprime_ml.statistics import Statistics as Statistics
    from coprime_node.intake.folder import Folder as Folder
    from coprime_node.intake.folder import read_folder as read_folder

_MODULES = {
    "Architecture": "coprime_ml.networks.architectures",
    "BadInput": "coprime_ledger.errors",
    "CoprimeError": "coprime_ledger.errors",
    "Dataset": "coprime._catalogue",
    "Examples": "coprime_ml.rows",
    "Folder": "coprime_node.intake.folder",
    "Member": "coprime.member",
    "Model": "coprime.model",
    "Refused": "coprime_ledger.errors",
    "Request": "coprime.access",
    "Statistics": "coprime_ml.statistics",
    "Study": "coprime.studies",
    "Testnet": "coprime.testnet",
    "Unavailable": "coprime_ledger.errors",
    "check": "coprime.intake",
    "deidentify": "coprime.intake",
    "fit_calibration": "coprime.reference",
    "read_folder": "coprime_node.intake.folder",
    "read_template": "coprime.template",
    "run_demo": "coprime.demo.run",
    "tune": "coprime.tuning",
    "write_phantoms": "coprime.demo.phantoms",
}


def __getattr__(name: str) -> object:
    if name in ("audit", "lab", "rns"):
        return import_module(f"coprime.{name}")
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'coprime' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_MODULES, "audit", "lab", "rns"])
