import threading
from concurrent.futures import ThreadPoolExecutor

from cbindex.lazy import cached_property


def test_racing_threads_take_no_turns_and_get_one_value():
    both_inside = threading.Barrier(2)

    class Holder:
        @cached_property
        def value(self):
            both_inside.wait(60)
            return object()

    holder = Holder()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: holder.value, range(2))
    assert first is second is holder.value
