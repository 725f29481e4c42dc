"""Arrays in, arrays out: features, statistics on shares, noise, heads and their metrics."""
