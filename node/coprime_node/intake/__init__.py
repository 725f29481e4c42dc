"""Reading a hospital's folder, and taking identities out of its files."""
