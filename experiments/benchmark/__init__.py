"""The parts of speed.py and gpu.py."""
