"""Ops on images: convolutions, pools and resizing."""
