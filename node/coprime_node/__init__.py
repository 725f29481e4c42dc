"""A member's node: intake, archive, custody, studies, and the daemon that drives them."""
