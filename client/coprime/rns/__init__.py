"""Images in the residue number system. An RNS image has no key, and hides nothing."""

from coprime.rns.analysis import Analysis, Figures, analyse
from coprime.rns.codec import Coded, decode, encode

__all__ = ["Analysis", "Coded", "Figures", "analyse", "decode", "encode"]
