"""A kernel's file, from its bytes to the lines of each warp."""
