"""Training a whole network where the images live.

`architectures`, `recipe`, `images` and `averaging` work without torch. The other modules need it.
"""
