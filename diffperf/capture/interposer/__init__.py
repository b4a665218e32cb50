"""A library that sits in front of a CUDA runtime, to observe a program's calls or to fix them."""
