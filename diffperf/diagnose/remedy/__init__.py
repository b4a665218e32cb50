"""Observe a program, fix its waits, uploads and allocations, and verify it, as Diogenes does."""
