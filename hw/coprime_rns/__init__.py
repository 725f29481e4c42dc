"""The software RNS codec, and its checks against the Verilog in `hw/rtl`."""

from coprime_rns.ring import CHANNELS, Integers, Residues, Ring
from coprime_rns.selftest import EncoderMismatch, selftest

__all__ = ["CHANNELS", "EncoderMismatch", "Integers", "Residues", "Ring", "selftest"]
