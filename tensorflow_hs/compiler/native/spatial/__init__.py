"""Convolutions and pools as machine code."""
