"""Content-addressed storage: a folder, or Kubo in a private swarm."""
