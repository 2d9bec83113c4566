"""The Hausdorff distance between sets of curves."""
