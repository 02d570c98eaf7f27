"""A graph node as one record, so that a hop costs one trip to memory (after SymphonyQG: Gou et al. 2025).

A record is int32 links[32], whose last is the node's first row; a word of terms for each edge; the edges' signs, as
bytes[axes / 8][32]; and the node's own head: int8[axes], a float32 scale and a float32 bias.
"""

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import LINE, address_of, aligned, prefetch_bytes, read
from cbindex.kernels.quantised.edges import code_edge, pack_terms
from cbindex.kernels.quantised.lookups import byte_product
from cbindex.kernels.simd import BLOCK
from cbindex.kernels.structs import Struct
from cbindex.storage.mdb.stitching import unstitch
from cbindex.threads import in_parallel, slices

MOST_LINKS = BLOCK - 1
TAIL_WEIGHT = 0.4  # of a row's squared length on the dropped axes, in its score: neighbours share the rest
# Where they start.
TERMS = 4 * BLOCK
SIGNS = 8 * BLOCK
_WINDOW_BITS = 21  # the size of a stored part


class Records(Struct):
    """Stored records, each read where that is quickest: see `unstitch`."""

    array: Array  # uint8 (nodes, bytes)
    shifts: Array  # int64, for each window

    @classmethod
    def of(cls, array: Array) -> "Records":
        return cls(array, unstitch(array, 1 << _WINDOW_BITS))

    @inline
    def locate(self, node: int) -> int:
        size = self.array.shape[1]
        window = node * size >> _WINDOW_BITS
        is_within = (node + 1) * size - 1 >> _WINDOW_BITS == window
        return int(address_of(self.array, node) + self.shifts[np.uint64(window)] * is_within)


@inline
def head_start(axes: int) -> int:
    return SIGNS + axes // 8 * BLOCK


@inline
def node_score(head: int, query: int, axes: int, floats: Array) -> np.float32:
    """Of the head and the float32 query at these addresses. `floats` is any array of float32."""
    scale = read(head + axes, floats)
    bias = read(head + axes + 4, floats)
    return np.float32(bias - np.float32(2) * scale * byte_product(query, head, axes))


def heads_of(values: Array, extras: Array) -> Array:
    """uint8 (rows, axes + 8) from float32 (rows, axes). A bias is the squared norm plus the row's extra."""
    scales = np.maximum(np.abs(values).max(axis=1, keepdims=True) / 127, np.float32(1e-20))
    codes = np.rint(values / scales)
    biases = np.einsum("ij,ij->i", codes, codes) * scales[:, 0] ** 2 + extras
    return np.hstack(
        [part.view(np.uint8) for part in (codes.astype(np.int8), scales, biases.astype(np.float32)[:, None])]
    )


def records_of(heads: Array, links: Array, rows: Array) -> Array:
    """`links` is int32 (nodes, MOST_LINKS), padded with the node itself."""
    axes = heads.shape[1] - 8
    records = aligned((len(heads), -(-(head_start(axes) + heads.shape[1]) // LINE) * LINE), np.uint8)
    words = records.view(np.uint32)

    def fill(part: slice) -> None:
        words[part, :MOST_LINKS] = links[part]
        words[part, MOST_LINKS] = rows[part]
        records[part, head_start(axes) :][:, : heads.shape[1]] = heads[part]
        _code_edges(heads.view(np.float32), links, words, part.start, part.stop)

    in_parallel(fill, slices(len(heads), 2048))
    return records


@kernel
def _code_edges(heads: Array, links: Array, words: Array, first: int, last: int) -> None:
    axes = 4 * heads.shape[1] - 8
    for node in range(first, last):
        for other in links[min(node + 1, last - 1)]:
            prefetch_bytes(address_of(heads, other), heads.strides[0])
        for j in range(BLOCK):
            other = links[node, j] if j < MOST_LINKS else node
            signs = address_of(words, node) + SIGNS + j
            squared, absolute, signed, product = code_edge(
                address_of(heads, node), address_of(heads, other), axes, signs
            )
            factor = 2 * squared / absolute if absolute else 0.0
            offset = heads[other, -1] - heads[node, -1] - 2 * product + factor * signed
            words[node, BLOCK + j] = pack_terms(np.inf if other == node else offset, factor)
