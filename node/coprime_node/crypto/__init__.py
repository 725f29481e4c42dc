"""Key derivation, encryption, envelopes and masks, on the `cryptography` library."""
