"""Every feature at two sizes, to find what is slow or grows too fast. Start with `__main__`."""
