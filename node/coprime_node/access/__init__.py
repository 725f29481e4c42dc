"""Sharing files: a member asks, the owner grants, and each fetch gets the files' own keys."""
