"""Long runs that look for lost data, and for calls that Ctrl-C cannot stop."""
