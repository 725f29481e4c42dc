"""De-identified files, encrypted and spread over the members as k-of-n shares."""
