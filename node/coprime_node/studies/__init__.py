"""Blind studies: sealing, custody, approval, and the one round that gives a model."""
