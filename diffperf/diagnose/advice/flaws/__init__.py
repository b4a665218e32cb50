"""A detector for each flaw. It yields the words for it, and the kernel without it."""
