"""What we need of an LMDB file beyond what its library offers. Start at `datafile`.

This package alone knows how LMDB 0.9 lays out its two files on a 64-bit machine.
"""
