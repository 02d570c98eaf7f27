"""The parts of `cbindex.evaluation.compare`."""
