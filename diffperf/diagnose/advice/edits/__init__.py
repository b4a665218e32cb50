"""What the detectors share: a kernel's dataflow and loops, and ways to rewrite its trace."""
