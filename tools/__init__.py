"""Programs for developers: they rebuild the files that are generated and committed."""
