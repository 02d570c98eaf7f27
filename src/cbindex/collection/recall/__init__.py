"""What makes `recall=` hold: each approximate index is measured on its segment when it is built.

Start at `measurement`. It takes its queries from `samples`, and leaves a table of efforts, the `calibration`.
"""
