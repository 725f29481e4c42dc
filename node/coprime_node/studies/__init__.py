"""Studies: sealing and custody, approval, the rounds, and the result."""
