"""Exact distances from a query to a run of stored rows: what a collector's `measure` points at."""

import math

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.emit import F64, Emitter, Value, primitive
from cbindex.kernels.jit import inline, kernel, routine
from cbindex.kernels.memory import address_of, differing_bits, lowest_bit, read, squared_byte_gaps, write
from cbindex.kernels.sparse import SparseRows
from cbindex.kernels.structs import Struct
from cbindex.metrics.estimates import GROUP
from cbindex.metrics.formulas import Formula, cosine_distance
from cbindex.metrics.screens import Screen
from cbindex.metrics.sums import gain_for


@primitive(float, int)
def read_float(b: Emitter, address: Value) -> Value:
    return b.read(F64, address)


class Measure(Struct):
    like: Array  # empty, of the stored dtype
    in_chunk: int  # row & in_chunk is a row's place in its chunk

    def distance(self, q: int, chunk: int, row: int) -> float:
        raise NotImplementedError

    @inline
    def keep(self, q: int, chunk: int, row: int, bound: float, near: int, kept: int) -> int:
        """List a row after those kept so far, and count it if it is within the bound."""
        distance = self.distance(q, chunk, row)
        write(near + 16 * kept + 16, distance)
        write(near + 16 * kept + 24, row)
        return kept + (distance <= bound)

    @inline
    def sift(self, q: int, chunk: int, first: int, count: int, bound: float, near: int) -> int:
        kept = 0
        for row in range(first, first + count):
            kept = self.keep(q, chunk, row, bound, near, kept)
        return kept


@kernel
def measure_rows(measure: Measure, q: int, chunk: int, first: int, count: int, out: int) -> None:
    """One row's distance goes to `out`. For more rows `out` holds pairs of float64.

    The first is a bound, which is given, and how many rows are within it. Each of those is a distance and a row.
    """
    if count == 1:
        write(out, measure.distance(q, chunk, first))
    else:
        write(out + 8, measure.sift(q, chunk, first, count, read_float(out), out))


class DenseMeasure(Measure):
    formula: Formula
    queries: Array  # (capacity, dim)

    @inline
    def distance(self, q: int, chunk: int, row: int) -> float:
        dim = self.queries.shape[1]
        start = chunk + (row & self.in_chunk) * dim * self.like.itemsize
        return self.formula.distance(address_of(self.queries, q), start, self.like, dim)


class ScreenedMeasure(DenseMeasure):
    """Only the rows of a run that pass a screen get their distance."""

    screen: Screen

    @routine
    def sift(self, q: int, chunk: int, first: int, count: int, bound: float, near: int) -> int:
        screen = self.screen
        kept = 0
        if first == 0:
            screen.take(q)
        if count >= GROUP:
            rows = chunk + (first & self.in_chunk) * self.queries.shape[1] * self.like.itemsize
            if q == 0:
                screen.study(rows, count)
            screen.mark(q, rows, count, bound)
        for word in range(count + 63 >> 6):
            marks = screen.run.marks[np.uint64(word)] if count >= GROUP else -1
            while marks and 64 * word + lowest_bit(marks) < count:
                kept = self.keep(q, chunk, first + 64 * word + lowest_bit(marks), bound, near, kept)
                marks &= marks - 1
        return kept


class ByteMeasure(DenseMeasure):
    """`l2` on rows of bytes. A query of bytes gets the same distances from integers, several times faster."""

    narrowed: Array  # uint8 (capacity, dim)
    is_narrow: Array  # bool (capacity,)

    @inline
    def distance(self, q: int, chunk: int, row: int) -> float:
        dim = self.queries.shape[1]
        start = chunk + (row & self.in_chunk) * dim
        if self.is_narrow[q]:
            return math.sqrt(squared_byte_gaps(address_of(self.narrowed, q), start, dim))
        return self.formula.distance(address_of(self.queries, q), start, self.like, dim)


class SparseMeasure(Measure):
    """A chunk of sparse rows is a run of entries: an int32 column, a value, then the payload."""

    starts: Array  # int64 (rows + 1,), in entries
    queries: SparseRows
    scales: Array  # float64 (dim,), to multiply the values by; empty for none

    @inline
    def entry_size(self) -> int:
        return int(4 + self.like.itemsize + self.queries.payloads.shape[1])

    @inline
    def span(self, chunk: int, row: int) -> tuple[int, int]:
        """The addresses of a row's first entry, and of its end."""
        origin = chunk - self.starts[row & ~self.in_chunk] * self.entry_size()
        return origin + self.starts[row] * self.entry_size(), origin + self.starts[row + 1] * self.entry_size()

    @inline
    def scale(self, column: int | np.uint32) -> float:
        return self.scales[column] if len(self.scales) else 1.0


class UnionMeasure(SparseMeasure):
    """Lays both rows out over the union of their columns, where any dense formula applies."""

    formula: Formula
    work: Array  # float64 (2, the longest row plus the longest query)

    @inline
    def distance(self, q: int, chunk: int, row: int) -> float:
        queries = self.queries
        work = self.work
        size = self.entry_size()
        entry, end = self.span(chunk, row)
        term = queries.starts[q]
        last = queries.starts[q + 1]
        length = 0
        while entry < end or term < last:
            query_column = int(queries.columns[term]) if term < last else queries.dim
            row_column = int(read(entry, queries.columns)) if entry < end else queries.dim
            scale = self.scale(min(query_column, row_column))
            in_query = query_column <= row_column
            in_row = row_column <= query_column
            # Multiplying by the comparisons avoids a branch that would be a coin toss.
            work[0, length] = (queries.values[term] if term < last else 0.0) * scale * in_query
            work[1, length] = (read(entry + 4, self.like) if entry < end else 0.0) * scale * in_row
            term += in_query
            entry += size * in_row
            length += 1
        return self.formula.distance(address_of(work), address_of(work, 1), work, length)


class TableMeasure(UnionMeasure):
    """The same with no merge, where a table of all columns is small: the row's columns, then the query's others."""

    table: Array  # float64 (dim,), zero between calls

    @inline
    def distance(self, q: int, chunk: int, row: int) -> float:
        queries = self.queries
        work = self.work
        table = self.table
        length = np.uint64(0)
        terms = range(np.uint64(queries.starts[q]), np.uint64(queries.starts[q + 1]))
        for term in terms:
            column = np.uint32(queries.columns[term])
            table[column] = queries.values[term] * self.scale(column)
        first, end = self.span(chunk, row)
        for entry in range(first, end, self.entry_size()):
            column = np.uint32(read(entry, queries.columns))
            work[0, length] = table[column]
            work[1, length] = read(entry + 4, self.like) * self.scale(column)
            table[column] = 0.0
            length += np.uint64(1)
        for term in terms:
            column = np.uint32(queries.columns[term])
            work[0, length] = table[column]  # a shared column now adds nothing
            work[1, length] = 0.0
            table[column] = 0.0
            length += np.uint64(1)
        return self.formula.distance(address_of(work), address_of(work, 1), work, int(length))


class AngleMeasure(SparseMeasure):
    """A cosine of sparse rows, from their inner product and their norms."""

    def products(self, q: int, chunk: int, row: int, query_gain: float, row_gain: float) -> tuple[float, float, float]:
        """The inner product and the two squared norms, with each side's values multiplied by its gain."""
        raise NotImplementedError

    @inline
    def distance(self, q: int, chunk: int, row: int) -> float:
        product, query_norm, row_norm = self.products(q, chunk, row, 1.0, 1.0)
        query_gain = gain_for(query_norm)
        row_gain = gain_for(row_norm)
        if query_gain != 1 or row_gain != 1:
            product, query_norm, row_norm = self.products(q, chunk, row, query_gain, row_gain)
        return cosine_distance(product, query_norm, row_norm)


class CosineMeasure(AngleMeasure):
    """A cosine needs no union: the row's columns are looked up in a table of the query's."""

    table: Array  # float64 (dim,), zero between calls

    @inline
    def products(self, q: int, chunk: int, row: int, query_gain: float, row_gain: float) -> tuple[float, float, float]:
        queries = self.queries
        table = self.table
        terms = range(np.uint64(queries.starts[q]), np.uint64(queries.starts[q + 1]))
        product = query_norm = row_norm = 0.0
        for term in terms:
            column = np.uint32(queries.columns[term])
            value = queries.values[term] * self.scale(column) * query_gain
            table[column] = value
            query_norm += value * value
        first, end = self.span(chunk, row)
        for entry in range(first, end, self.entry_size()):
            column = np.uint32(read(entry, queries.columns))
            value = read(entry + 4, self.like) * self.scale(column) * row_gain
            product += value * table[column]
            row_norm += value * value
        for term in terms:
            table[np.uint32(queries.columns[term])] = 0.0
        return product, query_norm, row_norm


class SelectiveMeasure(AngleMeasure):
    """ASMK (Tolias, Avrithis and Jégou 2013): a cosine in which a shared column counts by how its payloads agree."""

    agreement: Array  # float64 (bits + 1,), by Hamming distance

    @inline
    def products(self, q: int, chunk: int, row: int, query_gain: float, row_gain: float) -> tuple[float, float, float]:
        queries = self.queries
        size = self.entry_size()
        width = self.queries.payloads.shape[1]
        first, end = self.span(chunk, row)
        term = queries.starts[q]
        last = queries.starts[q + 1]
        product = query_norm = row_norm = 0.0
        for other in range(term, last):
            query_norm += (queries.values[other] * self.scale(queries.columns[other]) * query_gain) ** 2
        for entry in range(first, end, size):
            column = read(entry, queries.columns)
            value = read(entry + 4, self.like) * self.scale(column) * row_gain
            row_norm += value**2
            while term < last and queries.columns[term] < column:
                term += 1
            if term < last and queries.columns[term] == column:
                bits = differing_bits(address_of(queries.payloads, term), entry + size - width, width)
                product += value * (queries.values[term] * self.scale(column) * query_gain) * self.agreement[bits]
        return product, query_norm, row_norm
