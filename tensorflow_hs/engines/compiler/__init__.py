"""Turns a hot plan into straight-line code. Nothing outside `engines/auto.py` needs to look in here."""
