"""Turns a hot plan into straight-line code. Nothing outside `engines/tiering.py` needs to look in here."""
