"""Mangled files give a result or one of our own errors, in little memory, and nothing is ever unpickled."""

import io
import os
import pickle
import tracemalloc
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cbindex
from cbindex.errors import InputError
from cbindex.evaluation import ground_truth
from cbindex.evaluation.vector_files import FORMATS, VectorFile

LONG = int(os.environ.get("CBINDEX_STRESS", "1"))  # bench.reliability.stress multiplies the runs
MOST_MEMORY = 30e6  # bytes, for files of a few thousand
ROWS = np.random.default_rng(0).integers(0, 100, (6, 3)).astype(np.float32)
NAMES = list("abcdef")
TOKENS = [
    *(number.to_bytes(4, "little") for number in (0, 1, 1 << 27, 2**31 - 1, 2**32 - 1)),
    *(bytes([mark]) for mark in b"\0\n\r\t ,;.-\"'()[]{}#"),
    *(b"9" * digits for digits in (9, 20, 5000)),
    *(word.encode() for word in ("1e999", "nan", "²", "٣", "..", "null", "O", "V", "U0")),
]


def mangled(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        place, token = random.integers(len(data) + 1), TOKENS[random.integers(len(TOKENS))]
        match random.integers(6):
            case 0 | 1:
                data[place : place + 1] = random.bytes(1)
            case 2 | 3:
                data[place : place + len(token)] = token
            case 4:
                data[place:place] = token
            case 5:
                del data[place : place + random.choice([1, 8, len(data)])]
    return bytes(data)


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def save_hdf5(file):
    with h5py.File(file, "w") as out:
        out.attrs["distance"] = "angular"
        out.update({"train": ROWS, "test": ROWS[:2], "ids": np.array(NAMES, "S")})


def vecs(dtype):
    return b"".join(b"\3\0\0\0" + row.astype(dtype).tobytes() for row in ROWS)


TABLE = pd.DataFrame(ROWS / 4, columns=["v0", "v1", "v2"]).assign(id=NAMES, year=2020, metadata_json='{"a":1}')
SAMPLES = {
    "a.npy": saved(np.save, ROWS),
    "a.npz": saved(np.savez, data=ROWS, ids=NAMES, year=np.arange(6), cbindex='{"metric": "l1"}'),
    "packed.npz": saved(np.savez_compressed, np.asfortranarray(ROWS)),
    "csr.npz": saved(sparse.save_npz, sparse.csr_array(ROWS)),
    "csc.npz": saved(sparse.save_npz, sparse.csc_array(ROWS)),
    "coo.npz": saved(sparse.save_npz, sparse.coo_array(ROWS)),
    "a.hdf5": saved(save_hdf5),
    "a.fvecs": vecs("<f4"),
    "a.ivecs": vecs("<i4"),
    "a.bvecs": vecs("u1"),
    "a.fbin": b"\6\0\0\0\3\0\0\0" + ROWS.tobytes(),
    "a.u8bin": b"\6\0\0\0\3\0\0\0" + ROWS.astype("u1").tobytes(),
    "a.i8bin": b"\6\0\0\0\3\0\0\0" + ROWS.astype("i1").tobytes(),
    "columns.parquet": saved(TABLE.to_parquet),
    "lists.parquet": saved(pd.DataFrame({"id": NAMES, "vector": list(ROWS)}).to_parquet, compression=None),
    "a.csv": saved(TABLE.to_csv),
    "commas.csv": saved(TABLE.to_csv, sep=";", decimal=",", index=False),
    "a.tsv": saved(np.savetxt, ROWS, fmt="%g", delimiter="\t"),
}


def read_vectors(path):
    for chunk in VectorFile(path).chunks():
        assert chunk.rows.ndim == 2
        assert chunk.ids is None or len(chunk.ids) == chunk.rows.shape[0]
        if sparse.issparse(chunk.rows):
            chunk.rows.check_format()


def survives(read, path, original, variants):
    path.write_bytes(original)
    read(path)
    tracemalloc.start()
    try:
        for data in variants:
            path.write_bytes(data)  # which stays there to be looked at, if this fails
            with suppress(InputError):
                read(path)
            assert tracemalloc.get_traced_memory()[1] < MOST_MEMORY
    finally:
        tracemalloc.stop()


def test_every_format_has_a_sample():
    assert {name[name.index(".") :] for name in SAMPLES} == set(FORMATS) - {".h5"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLES)
def test_mangled_vector_files(tmp_path, name):
    random = np.random.default_rng(0)
    survives(read_vectors, tmp_path / name, SAMPLES[name], (mangled(SAMPLES[name], random) for _ in range(40 * LONG)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".npz")])
def test_mangled_arrays_in_a_sound_archive(tmp_path, name):
    random, members = np.random.default_rng(0), unzipped(SAMPLES[name])
    chosen = random.choice(list(members), 40 * LONG)
    variants = (zipped(members | {member: mangled(members[member], random)}) for member in chosen)
    survives(read_vectors, tmp_path / name, SAMPLES[name], variants)


@pytest.mark.parametrize(
    "table", [b"path,group,copies\na/1.jpg,x,c\na/2.jpg,x,c\nb.jpg,y,\n", b"query;relevant\n1.jpg;2.jpg\n1.jpg;3.jpg\n"]
)
def test_mangled_ground_truth(tmp_path, table):
    random = np.random.default_rng(0)
    survives(ground_truth.from_csv, tmp_path / "t.csv", table, (mangled(table, random) for _ in range(100 * LONG)))


def npy_header(shape, descr="<f4", by_column=False):
    return saved(np.lib.format.write_array_header_1_0, {"descr": descr, "fortran_order": by_column, "shape": shape})


def save_unwritten_hdf5(file, **shapes):
    with h5py.File(file, "w") as out:
        for name, shape in shapes.items():
            out.create_dataset(name, shape, "f4")


BOASTS = {
    "a.npy": npy_header((1 << 40, 1 << 40)),
    "rows.npz": zipped({"data.npy": npy_header((1 << 20, 1 << 10))}),
    "columns.npz": zipped({"data.npy": npy_header((1 << 20, 1 << 10), by_column=True)}),
    "ids.npz": zipped({"data.npy": SAMPLES["a.npy"], "ids.npy": npy_header((1 << 28,))}),
    "values.npz": zipped(unzipped(SAMPLES["csr.npz"]) | {"data.npy": npy_header((1 << 28,))}),
    "outside.npz": zipped(unzipped(SAMPLES["csc.npz"]) | {"indices.npy": saved(np.save, np.full(18, 1 << 30))}),
    "tall.npz": zipped(unzipped(SAMPLES["coo.npz"]) | {"shape.npy": saved(np.save, [1 << 33, 3])}),
    "a.hdf5": saved(save_unwritten_hdf5, train=(1 << 28, 4), ids=(1 << 28,)),
    "a.fvecs": b"\xff\xff\xff\x7f",
    "a.fbin": b"\xff" * 8,
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", BOASTS)
def test_a_small_file_that_claims_to_be_huge_is_refused_in_little_memory(tmp_path, name):
    (tmp_path / name).write_bytes(BOASTS[name])
    tracemalloc.start()
    with pytest.raises(InputError, match=name):
        read_vectors(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MOST_MEMORY


class Tripwire:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([[Tripwire(tmp_path / "tripped")]])
    array = saved(np.save, objects)
    for name, data in {
        "objects.npy": array,
        "pickle.npy": pickle.dumps(objects),
        "pickle.npz": pickle.dumps(objects),
        "rows.npz": zipped({"data.npy": array}),
        "ids.npz": zipped({"data.npy": SAMPLES["a.npy"], "ids.npy": array}),
        "sparse.npz": zipped(unzipped(SAMPLES["csr.npz"]) | {"data.npy": array}),
    }.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError):
            read_vectors(tmp_path / name)
    with cbindex.Library() as library:
        library.store.blobs["model/asmk-0"] = zipped({"centres.npy": array})
        with pytest.raises(ValueError, match="allow_pickle"):
            library.collection("asmk")
    assert not (tmp_path / "tripped").exists()
    np.load(io.BytesIO(array), allow_pickle=True)
    assert (tmp_path / "tripped").exists()
