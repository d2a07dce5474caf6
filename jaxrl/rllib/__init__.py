"""RLlib's experiment files, translated into ordinary configs."""
