"""Timings, for a quiet machine."""

import multiprocessing
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import cbindex
from bench.photos.sets import PEER_WORDS, AsmkPeer
from cbindex.features.local import LocalFeatures
from cbindex.library.catalogue.files import Content, Stamp, Still
from cbindex.library.frames import Packed, Settings
from cbindex.library.signatures import registry
from cbindex.threads import in_parallel, slices


def _seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _median_ms(search, queries):
    search(queries[0])
    return 1000 * np.median([_seconds(lambda query=query: search(query)) for query in queries])


def _described(library, paths):
    """Queries whose features are extracted already."""
    frames = list(map(library.frame, paths))
    for frame in frames:
        len(frame.asked)
    return frames


def against_asmk(sets, options):
    """Vocabulary, indexing and query on 1,000 photos: one thread, the same descriptors, 8,192 words."""
    import faiss

    faiss.omp_set_num_threads(1)
    sets.library("others", sets.others).close()
    shutil.rmtree(sets.work / "timed", ignore_errors=True)
    shutil.copytree(sets.work / "others", sets.work / "timed")
    with cbindex.Library(sets.work / "timed") as library, threadpool_limits(1):
        frames = [library.frame(number) for number in range(len(library))]
        queries = _described(library, sets.others[::20])
        library.prepare("asmk", words=PEER_WORDS // 2)  # loads the kernels
        both = _seconds(lambda: library.prepare("asmk", words=PEER_WORDS, threads=1))
        training = _seconds(lambda: registry.encoder("asmk", {"words": PEER_WORDS}).fitted(frames, len(frames), 1))
        alone, whole = (
            _median_ms(lambda query, name=name: library.search(query, signature=name, threads=1), queries)
            for name in ("asmk", None)
        )
        peer = AsmkPeer([frame.features.descriptors.astype(np.float32) for frame in frames])
        theirs = _seconds(peer.train), _seconds(peer.index)
        their_query = _median_ms(peer.search, [query.asked.descriptors.astype(np.float32) for query in queries])
    for work, ours, other in [
        ("vocabulary, s", training, theirs[0]),
        ("indexing, durable, s", both - training, theirs[1]),
        ("query, both mirror images, ms", alone, their_query),
        ("the same with colour and verification, ms", whole, their_query),
    ]:
        print(f"{work:42} cbindex {ours:7.2f}   asmk {other:7.2f}   {other / ours:5.1f}x")


def _bare(path):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if (scale := Settings().side / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    cv2.SIFT.create().detectAndCompute(grey, None)


def _add(store, paths):
    with cbindex.Library() as library:
        library.add(paths[:20])  # loads the kernels
    shutil.rmtree(store, ignore_errors=True)
    with cbindex.Library(store) as library:
        first = _seconds(lambda: library.add(paths))
        library.store.wait()
        again = _seconds(lambda: library.add(paths))
    return first, again, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _kilobytes(store):
    return sum(each.stat().st_size for each in store.iterdir()) / 1024


def adding(sets, options):
    """`add` against bare decoding and SIFT on all cores, with its memory and its bytes."""
    for paths in sets.others[::4], sets.others:
        bare = _seconds(lambda paths=paths: in_parallel(_bare, paths))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            first, again, memory = fresh.submit(_add, sets.work / "timed", paths).result()
        print(
            f"{len(paths)} photos: add {first:.1f} s, bare {bare:.1f} s, {first / bare:.2f}x; unchanged {again:.2f} s; "
            f"peak {memory:.0f} MB with mapped pages; {_kilobytes(sets.work / 'timed') / len(paths):.1f} KB a keyframe"
        )


def _disturbed(frame, colour, random):
    """Stands for an edited copy: a fifth of the features are lost, and the rest move and change in their low bits."""
    features = frame.features
    kept = random.random(len(features)) < 0.8
    planes = features.planes[:, kept].copy()
    noise = random.integers(256, size=(4, *planes.shape[1:]), dtype=np.uint8)
    planes[2] ^= noise[0]
    planes[1] ^= noise[1] & noise[2] & noise[3]
    keypoints = features.keypoints[kept] + np.float32([1, 1, 0, 0]) * random.random((kept.sum(), 4), np.float32)
    colour = (colour * random.uniform(0.6, 1, colour.shape)).astype(np.uint8)
    return Packed(LocalFeatures(keypoints, planes, features.size).to_bytes(), frame.thumbnail, {"colour": colour})


def fill(sets, options):
    """Build the large library for `time-query`, of disturbed features of 1,100 photos. It resumes."""
    paths = sets.photos("dvd/reference") + sets.others
    with sets.library("large", paths) as library:
        originals = [library.file(path).keyframes[0] for path in paths]
        database, colours = library._database, library.collection("colour").get(originals)
        start, random = len(library), np.random.default_rng(len(library))
        for run in slices(options.keyframes - start, 1000):
            with library.store.transaction():
                fresh = {}
                for number in range(start + run.start, start + run.stop):
                    place = number % len(paths)
                    frame = _disturbed(library.frame(originals[place]), colours[place][None], random)
                    content = Content("photo", frame.features.size, [Still(frame)])
                    file = database.catalogue.add(Path(f"/copies/{number}"), Stamp(0, 0, 0), str(number), content)
                    fresh[file.keyframes[0]] = frame
                database.update(fresh)
            if run.stop % 10_000 < 1000 or len(library) == options.keyframes:
                print(f"{len(library)} keyframes, {_kilobytes(library.path) / len(library):.1f} KB each", flush=True)


def querying(sets, options):
    """The default search in the large library, beyond feature extraction."""
    with cbindex.Library(sets.work / "large", readonly=True) as library:
        print(f"{library.keyframe_count} keyframes, {library.collection('asmk').dim} words")
        for kind, paths in (
            ("covers", sets.photos("dvd/queries")),
            ("stored", sets.others[::25]),
            ("unrelated", sets.unrelated[:40]),
        ):
            queries = _described(library, paths)
            verified = np.mean([library.search(query)[0].verified for query in queries])
            print(f"{kind:10} median {_median_ms(library.search, queries):.1f} ms; first hit verified {verified:.2f}")
