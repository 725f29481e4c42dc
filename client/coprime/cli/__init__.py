"""The `coprime` command."""
