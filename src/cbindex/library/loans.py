"""A search never writes to its library. What it names and the library lacks is built in a temporary store."""

import logging
import threading

from cbindex.collection.collection import Collection
from cbindex.collection.store import Store
from cbindex.library import registry
from cbindex.library.shelves import Shelf, Shelves

_log = logging.getLogger("cbindex")


class Loans:
    """Signatures and indexes that last until `close`, and follow the library meanwhile. Threads may share it."""

    def __init__(self, kept: Shelves) -> None:
        self.kept = kept
        self._building = threading.Lock()
        self._lent: Shelves | None = None
        self._removed = 0  # keyframes that had left the library when `_lent` was made
        self._copies: dict[tuple[str, str], tuple[object, Collection]] = {}  # of kept signatures, by name and index

    def shelf(self, name: str, index: str | None = None) -> Shelf:
        """The library's own, if it keeps this signature with this index."""
        if name in self.kept.states():
            shelf = self.kept[name]
            if not index or shelf.collection is None or index in shelf.collection.indexes:
                return shelf
            with self._building:
                return self._indexed_copy(name, index)
        recipe = registry.recipe(name, {})
        if not self.kept.catalogue.totals.keyframes:
            return Shelf(recipe, None)
        with self._building:
            return self._built(name, index)

    def _built(self, name: str, index: str | None) -> Shelf:
        totals = self.kept.catalogue.totals
        removed = totals.next_keyframe - totals.keyframes
        if self._lent is None or removed != self._removed:  # `update` catches up with additions alone
            self._lent, self._removed = Shelves(Store(), self.kept.catalogue), removed
        state = self._lent.states().get(name)
        if state is None or (index and index not in state.indexes):
            _announce(name, index)
            self._lent.prepare(name, index, {})
        self._lent.update()
        return self._lent[name]

    def _indexed_copy(self, name: str, index: str) -> Shelf:
        moment = self.kept.states()[name].generation, self.kept.catalogue.totals
        recipe, original = self.kept[name]
        copied_at, copy = self._copies.get((name, index), (None, None))
        if original is not None and copied_at != moment:
            _announce(name, index)
            copy, ids = Store().create(name, **recipe.layout()), original.ids()
            copy.add(original.get(ids), ids)
            copy.create_index(index, **recipe.index_parameters(index))
            self._copies[name, index] = moment, copy
        return Shelf(recipe, copy)

    def close(self) -> None:
        """A temporary store goes with its last reference, so searches under way may finish."""
        self._lent, self._copies = None, {}


def _announce(name: str, index: str | None) -> None:
    wanted = f"{name}:index={index}" if index else name
    _log.warning("building %s for this run. To keep it, use `add --signature %s` or `prepare`", wanted, wanted)
