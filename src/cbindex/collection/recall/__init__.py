"""What makes `recall=` hold: each approximate index is measured on its segment. Start at `calibration`."""
