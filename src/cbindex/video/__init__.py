"""Shots, keyframes, scenes and copies, worked out from a stream of frames. Nothing here touches a store."""
