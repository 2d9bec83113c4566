"""The bounds of Pan and Bölcskei, and certificates."""
