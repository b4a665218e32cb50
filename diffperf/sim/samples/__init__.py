"""The time of a large launch, from some of its blocks on some of the SMs."""
