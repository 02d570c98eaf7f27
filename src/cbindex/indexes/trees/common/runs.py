"""Top-down bulk loading. Rows are kept in one order, cut into runs, and each round cuts all long runs at once."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.trees.common.transform import CHUNK_VALUES
from cbindex.indexes.trees.common.tree import Level
from cbindex.kernels.sparse import starts_of
from cbindex.threads import slices

_SAMPLE = 64  # rows of a run that its variances are taken from

# Given some runs and the most rows that a node may hold, it may reorder each run's members in place. It returns how
# many of each go to the first part; 0 if the run cannot be cut.
Cutter = Callable[[Level, int], Array]


def variances(coordinates: Array, runs: Level) -> Array:
    """float32 (runs, dim), from evenly spaced rows of each."""
    taken = int(min(runs.sizes.max(), max(_SAMPLE, 4096 // len(runs.sizes))))
    places = runs.starts[:-1] + (2 * np.arange(taken)[:, None] + 1) * runs.sizes // (2 * taken)
    parts = slices(len(runs.sizes), max(CHUNK_VALUES // (taken * coordinates.shape[1]), 1))
    return np.concatenate([coordinates.take(runs.members[places[:, part]], axis=0).var(axis=0) for part in parts])


def sort_along(coordinates: Array, runs: Level, axes: Array) -> Array:
    """Sort each run in place along its own axis. Returns the members' values on it."""
    values = coordinates.ravel().take(runs.members * coordinates.shape[1] + np.repeat(axes, runs.sizes))
    bits = values.view(np.int32)
    ordered_bits = bits ^ (bits >> 31 & 0x7FFFFFFF)
    order = np.argsort(np.repeat(np.arange(len(axes)) << 32, runs.sizes) + ordered_bits)
    runs.members[:] = runs.members[order]
    return values[order]  # type: ignore[no-any-return]


def full_halves(runs: Level, capacity: int) -> Array:
    """The cut nearest to the middle that leaves the first part a whole number of full nodes."""
    return -(-runs.sizes // capacity) // 2 * capacity  # type: ignore[no-any-return]


def by_variance(coordinates: Array) -> Cutter:
    """VAMSplit (White and Jain 1996): the axis of most variance, near its median."""

    def cut(runs: Level, capacity: int) -> Array:
        sort_along(coordinates, runs, variances(coordinates, runs).argmax(axis=1))
        return full_halves(runs, capacity)

    return cut


def by_prefix(keys: Array) -> Cutter:
    """Where the first bit changes that a run's int64 keys do not share. Members must be in order of key."""

    def cut(runs: Level, _: int) -> Array:
        held = keys[runs.members]
        first, last = held[runs.starts[:-1]], held[runs.starts[1:] - 1]
        return np.where(first < last, np.searchsorted(held, last & ~(unshared(first, last) >> 1)) - runs.starts[:-1], 0)

    return cut


def unshared(first: Array, last: Array) -> Array:
    """A mask of the bits after the common prefix of two keys."""
    mask: Array = first ^ last
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    return mask


def cut_down(order: Array, starts: Array, capacity: int, cutter: Cutter) -> Array:
    """Cut runs until none that can be cut has over `capacity` rows. Returns the new starts; `order` is changed."""
    firsts = starts[:-1]
    sizes = np.diff(starts)
    found = [starts]
    while (long := sizes > capacity).any():
        firsts = firsts[long]
        sizes = sizes[long]
        packed = starts_of(sizes)
        places = np.arange(packed[-1]) + np.repeat(firsts - packed[:-1], sizes)
        runs = Level(order[places], packed)
        heads = cutter(runs, capacity)
        order[places] = runs.members
        firsts = firsts[heads > 0]
        sizes = sizes[heads > 0]
        heads = heads[heads > 0]
        found.append(firsts + heads)
        firsts = np.column_stack([firsts, found[-1]]).ravel()
        sizes = np.column_stack([heads, sizes - heads]).ravel()
    return np.sort(np.concatenate(found))


def top_down(order: Array, leaf_size: int, fanout: int, cutter: Cutter) -> list[Level]:
    """A balanced tree whose nodes at height h hold at most leaf_size * fanout**h rows, where rows can be parted."""
    return refined(order, leaf_size, fanout, lambda runs, capacity: cut_down(*runs, capacity, cutter))


def refined(order: Array, leaf_size: int, fanout: int, refine: Callable[[Level, int], Array]) -> list[Level]:
    """As `top_down`, where `refine` cuts runs all the way to a capacity and returns the new starts."""
    cuts = [np.array([0, len(order)])]
    for capacity in reversed(list(_capacities(len(order), leaf_size, fanout))):
        cuts.insert(0, refine(Level(order, cuts[0]), capacity))
    directory = (Level(np.arange(len(below) - 1), np.searchsorted(below, above)) for below, above in pairwise(cuts))
    return [Level(order, cuts[0]), *directory]


def _capacities(rows: int, capacity: int, fanout: int) -> Iterator[int]:
    yield capacity
    while (capacity := capacity * fanout) < rows:
        yield capacity
