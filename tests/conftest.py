import signal
import threading

import pytest


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C when called. A job that a shell starts in the background inherits SIGINT as ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.get_ident()
    yield lambda: signal.pthread_kill(thread, signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)
