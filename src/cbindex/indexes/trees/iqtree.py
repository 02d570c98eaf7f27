"""`iqtree`: the independent-quantisation tree (Berchtold et al. 2000), with one resolution for all pages."""

from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.parameters import parameter
from cbindex.indexes.structure import Points, Request, Walk
from cbindex.indexes.trees.common.blocks import LANES, box_scores, cell_scores
from cbindex.indexes.trees.common.family import Bounded, Paged
from cbindex.indexes.trees.common.frontier import NOWHERE, Frontier
from cbindex.indexes.trees.common.runs import by_variance, cut_down
from cbindex.indexes.trees.common.transform import CHUNK_VALUES, Transform
from cbindex.indexes.trees.common.tree import Level, bounding
from cbindex.indexes.trees.common.walk import limit_share
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import address_of, aligned
from cbindex.kernels.structs import Struct, stored_as
from cbindex.threads import slices


class Pages(Struct):
    transform: Transform = stored_as("chart")
    bits: int  # that a cell number takes up: a power of two
    boxes: Array  # float32 (directory blocks, 2 * dim, 16)
    firsts: Array  # int64 (pages + 1,): each page's first block
    grids: Array  # float32 (pages, dim, 3): the middle of cell 0, the step, and half a cell rounded up
    cells: Array  # uint32 (blocks, words, 16)
    rows: Array  # int32 (blocks * 16,); -1 in an empty lane


class IqTree(Paged):
    """A flat directory of boxes, over pages of rows that are quantised on a grid inside their own box."""

    leaf_size: int = parameter(256, "the most rows in a page", least=2, most=1 << 16)
    bits: int = parameter(4, "per row and axis; 2, 4, 8 and 16 waste nothing", least=1, most=16)

    name: ClassVar[str] = "iqtree"
    Arrays = Pages
    Search = Bounded

    def build(self, points: Points, model: None, random: np.random.Generator) -> Pages:
        transform = Transform.fit(points, random)
        order = np.arange(len(points))
        coordinates = transform.coordinates(points)
        pages = Level(order, cut_down(order, np.array([0, len(order)]), self.leaf_size, by_variance(coordinates)))
        boxes = bounding(pages, coordinates, coordinates)
        lows, highs = boxes.astype(np.float64).transpose(2, 0, 1)
        steps = (highs - lows) / (1 << self.bits) + 1e-30
        halves = steps / 2 + 2.0**-21 * np.maximum(np.abs(lows), np.abs(highs))
        grids = np.ascontiguousarray(np.stack([lows + steps / 2, steps, halves], axis=2), np.float32)
        width = 1 << (self.bits - 1).bit_length()
        page_numbers = pages.parents()
        words = []
        for part in slices(len(points), max(CHUNK_VALUES // points.dim, 1)):
            cells = (coordinates[part] - lows[page_numbers[part]]) / steps[page_numbers[part]]
            words.append(_packed(np.minimum(cells, (1 << self.bits) - 1).astype(np.uint32), width))
        directory = Level.root(len(boxes)).blocked(boxes.reshape(len(boxes), -1), np.inf)
        cells = pages.blocked(np.concatenate(words), 0)
        return Pages(transform, width, directory, pages.block_starts(), grids, cells, pages.blocked_members().ravel())

    def walk(self, arrays: Pages, model: None, search: Bounded, request: Request) -> Walk:
        frontier = Frontier.empty(len(arrays.boxes) + len(arrays.cells), False)
        dim = len(arrays.transform.axes)
        query = aligned((1, dim), np.float32)
        work = aligned((dim,), np.float64)
        return Walk(_walk, IqSearch(arrays, frontier, limit_share(search.epsilon, arrays.transform.p), query, work))


def _packed(cells: Array, width: int) -> Array:
    """(rows, words) with `width` bits to an axis, the first axis lowest."""
    shifted = cells << (np.arange(cells.shape[1]) * width % 32).astype(np.uint32)
    return np.bitwise_or.reduceat(shifted, np.arange(0, cells.shape[1], 32 // width), axis=1)


class IqSearch(Struct):
    pages: Pages
    frontier: Frontier  # over the directory's blocks, then the pages'
    limit_share: float
    query: Array  # float32 (1, dim)
    work: Array  # float64 (dim,)


@kernel
def _walk(state: IqSearch, found: Collector) -> None:
    """Pages and cells wait in one queue, so a row is fetched only once nothing else can be nearer."""
    pages = state.pages
    frontier = state.frontier
    transform = state.pages.transform
    query = address_of(state.query)
    dim = len(transform.axes)
    p = np.float32(transform.p)
    directory = len(pages.boxes)
    for q in range(found.size()):
        margin = transform.place(found.queries.points, q, state.work, state.query, 0)
        limit = transform.limit(found.reach(q), margin)
        for block in range(directory):
            box_scores(address_of(pages.boxes, block), dim, query, p, limit, address_of(frontier.scores, block))
        size = frontier.add(0, 0, directory, limit)
        while True:
            size, entry = frontier.take(size, np.float32(limit * state.limit_share))
            if entry == NOWHERE:
                break
            if entry < LANES * directory:
                first = pages.firsts[entry]
                stop = pages.firsts[entry + 1]
                grid = address_of(pages.grids, entry)
                for block in range(first, stop):
                    out = address_of(frontier.scores, directory + block)
                    cell_scores(address_of(pages.cells, block), pages.bits, grid, dim, query, p, limit, out)
                size = frontier.add(size, directory + first, directory + stop, limit)
                found.count(LANES * (stop - first), 1)
            elif pages.rows[entry - LANES * directory] >= 0:
                found.offer(q, pages.rows[entry - LANES * directory])
                limit = transform.limit(found.reach(q), margin)
