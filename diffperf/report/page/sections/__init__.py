"""Sections about kernels and their cycles, which the pages of several verbs share."""
