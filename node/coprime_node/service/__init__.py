"""Running a node as a service: its programs, its servers, its logs and its status."""
