"""Arrays in, arrays out: features, rows, statistics on shares, noise and the discriminant."""
