"""Decoding of photos and videos, as a viewer shows them."""
