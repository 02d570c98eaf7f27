"""Shots, keyframes, scenes and copies of videos. `__main__` lists the measures."""
