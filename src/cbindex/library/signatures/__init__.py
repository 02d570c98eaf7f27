"""The signatures that a library can keep: how each turns a picture into rows, and finds the nearest keyframes.

Start at `Encoder` in `encoders.py`. `words.py` has those made of local features, and `registry.py` names them all.
A plain vector computed from pixels needs nothing here: add it to `cbindex.features.signatures`.
"""
