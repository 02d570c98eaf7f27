"""Signatures: what a picture is reduced to before it is indexed."""
