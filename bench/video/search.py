"""A library of videos: copies, stills, similar shots and novelty; the speed of adding and of finding copies."""

import importlib.util
import io
import tempfile
import time
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from bench.video.footage import WIDTH, edited_copies, single_shots
from cbindex import Library
from cbindex.evaluation.scores import score
from cbindex.media.video import Video
from cbindex.video import similarity


def library_of_copies(args):
    truth = edited_copies(args.data, args.cache, args.clips)
    library = Library(args.library)
    library.add([*truth, *(args.data / "edited_videos").glob("*.mp4")])
    library.store.wait()
    return library, truth


def vpdq_hashes(paths):
    import vpdq

    hashes = {}
    for path in paths:
        frames = [bytes.fromhex(frame.hex) for frame in vpdq.computeHash(path) if frame.quality >= 50]
        if frames:
            hashes[path] = np.frombuffer(b"".join(frames), np.uint64).reshape(-1, 4)
    return hashes


def vpdq_pairs(hashes, distance=31, share=0.8):
    """Pairs in which that share of either video's frames has a match, with the settings of vPDQ's own example."""
    for a, b in combinations(hashes, 2):
        near = np.bitwise_count(hashes[a][:, None] ^ hashes[b]).sum(axis=2) <= distance
        if max(near.any(axis=0).mean(), near.any(axis=1).mean()) >= share:
            yield frozenset((a, b))


def copy_quality(args):
    """Precision and recall over all pairs among the clips, eleven edits of each, and the real copies; beside vPDQ."""
    library, truth = library_of_copies(args)
    real = [str(path.resolve()) for path in (args.data / "edited_videos").glob("pattern*.mp4")]
    true = {frozenset((a, b)) for a, b in combinations(truth, 2) if truth[a][0] == truth[b][0]}
    real_pairs = set(map(frozenset, combinations(real, 2)))

    def report(name, found):
        right = len(found & (true | real_pairs))
        print(
            f"{name:14} precision {right / max(1, len(found)):.4f}  recall {len(found & true) / len(true):.4f}"
            f"  of {len(true)} pairs;  real copies {len(found & real_pairs)} of {len(real_pairs)}"
        )

    with library:
        paths = [str(file.path) for file in library.files()]
        pairs = {frozenset((str(pair.a), str(pair.b))): pair for pair in library.duplicates(method=args.method)}
    report("cbindex", set(pairs))
    print("  missed, by edit:", dict(Counter(truth[path][1] for pair in true - set(pairs) for path in pair)))
    print("  false:", [sorted(Path(path).stem for path in pair) for pair in list(set(pairs) - true - real_pairs)[:10]])
    errors = []
    for pair in (pairs[key] for key in true & set(pairs)):
        (_, a_edit, *a_used), (_, b_edit, *b_used) = truth[str(pair.a)], truth[str(pair.b)]
        if "original" in (a_edit, b_edit):
            found, used = (pair.a_range, b_used) if a_edit == "original" else (pair.b_range, a_used)
            errors.append(np.abs(np.subtract(found, used)).max())
    print(f"  both ends of the range in the original within 0.5 s: {np.mean(np.array(errors) <= 0.5):.3f}")
    if not args.no_peers and importlib.util.find_spec("vpdq"):
        hashes = vpdq_hashes(paths)
        report("vPDQ", set(vpdq_pairs(hashes)))
        report("vPDQ, loosened", set(vpdq_pairs(hashes, 63, 0.3)))
    elif not args.no_peers:
        print("vPDQ is not installed: `pip install vpdq` builds it, given FFmpeg's development files")


def stills(path, count, rng):
    """Yield (JPEG, crop, time, whether the picture has changed a second later or earlier) from random frames."""
    with Video(path) as video:
        frames = [(frame.time, frame.picture(WIDTH)) for frame in video.frames()]
    for at in rng.choice(len(frames), count):
        time, picture = frames[at]
        others = (
            frames[each][1] for each in (at - round(video.rate), at + round(video.rate)) if 0 <= each < len(frames)
        )
        moving = all(np.abs(other.astype(int) - picture).mean() > 3 for other in others)
        left, top = rng.random(2) * 0.3 * picture.shape[1::-1]
        image = Image.fromarray(picture)
        versions = {
            "whole": image,
            "cropped": image.crop((left, top, left + 0.7 * image.width, top + 0.7 * image.height)),
        }
        for name, version in versions.items():
            version.save(encoded := io.BytesIO(), "JPEG", quality=40)
            yield name, encoded.getvalue(), time, moving


def still_quality(args):
    """Recompressed stills from random moments, whole and cropped by 30%. Every fourth clip is held out as foreign."""
    clips = sorted(path.resolve() for path in (args.data / "clips").glob("*.mp4"))
    foreign, rng = clips[3::4], np.random.default_rng(args.seed)
    known = [clip for clip in clips if clip not in foreign] + [
        path.resolve() for path in sorted((args.data / "shots").glob("*.mp4"))
    ]
    results = {}
    with Library() as library:
        library.add(known)
        for path in known + foreign:
            for name, still, moment, moving in stills(path, 4 if path in clips and path in known else 12, rng):
                hits = library.search(still, k=5)
                if path in foreign:
                    results.setdefault((name, "foreign stills verified"), []).append(any(hit.verified for hit in hits))
                    continue
                right = hits[0].path == path
                results.setdefault((name, "right file first"), []).append(right)
                if moving:
                    results.setdefault((name, "within 1 s, if moving"), []).append(
                        right and abs(hits[0].time - moment) <= 1
                    )
    for (name, measure), values in sorted(results.items()):
        print(f"{name:8} {measure:24} {np.mean(values):.3f} of {len(values)}")


def similar_shot_quality(args):
    """AR and ANMRR of each method. A clip's relevant shots are its edits, less those that replace its colours."""
    library, truth = library_of_copies(args)
    shots = {clip.resolve() for clip in single_shots(args.data)}
    queries = [path for path in truth if Path(path) in shots]
    recoloured = ("grey", "recoloured")
    relevant = {
        query: {path for path in truth if truth[path][0] == truth[query][0] and truth[path][1] not in recoloured}
        for query in queries
    }
    with library:
        for method in similarity.METHODS:
            rankings = (
                (query, [str(hit.path) for hit in library.search(query, k=40, method=method)]) for query in queries
            )
            scores = score(rankings, relevant, len(library))
            print(f"{method:10} AR {scores.ar:.3f}  ANMRR {scores.anmrr:.3f}", flush=True)


def novelty_quality(args):
    """NMAP of rankings that interleave the versions of five clips at random, before and after re-ranking."""
    library, truth = library_of_copies(args)
    rng = np.random.default_rng(args.seed)
    clips = {path: clip for path, (clip, *_) in truth.items()}
    before = {}
    for query in range(10):
        chosen = rng.choice(args.clips, 5, replace=False)
        before[query] = rng.permutation([path for path in truth if clips[path] in chosen]).tolist()
    with library:
        after = {query: library.distinct(ranking) for query, ranking in before.items()}
    for name, rankings in {"as ranked": before, "distinct": after}.items():
        nmap = score(rankings.items(), before, len(truth), copies=clips).nmap
        print(f"{name:10} NMAP {nmap:.3f}  {np.mean(list(map(len, rankings.values()))):.1f} videos a ranking")


def add_speed(args):
    """Seconds of 360p video added to a new library per second: the clips together, and one longer video."""
    clips = sorted((args.data / "clips").glob("*.mp4"))
    with Library() as library:
        library.add(clips[:8])  # loads the kernels
    for name, paths in {"clips": clips, "climate": [args.data / "shots" / "climate.mp4"]}.items():
        with tempfile.TemporaryDirectory() as folder, Library(Path(folder) / "videos.cbi") as library:
            began, began_cpu = time.perf_counter(), time.process_time()
            library.add(paths)
            seconds, cpu = time.perf_counter() - began, time.process_time() - began_cpu
            footage = sum(file.details["duration"] for file in library.files())
            print(
                f"{name:8} {footage:.0f} s of video, {library.keyframe_count} keyframes, "
                f"in {seconds:.1f} s ({cpu:.1f} s of CPU): {footage / seconds:.1f}x real time"
            )


def duplicates_speed(args):
    """Seconds for `duplicates` on 250 files, and on five sets of 25 of them: 50 clips, each with four edits in turn."""
    truth = edited_copies(args.data, args.cache, 50)
    by_clip = [[path for path in truth if truth[path][0] == clip] for clip in range(50)]
    groups = [
        [paths[0], *(paths[1 + (4 * clip + step) % 11] for step in range(4))] for clip, paths in enumerate(by_clip)
    ]

    def timed(chosen):
        with Library() as library:
            library.add([path for group in chosen for path in group])
            library.store.wait()
            began, began_cpu = time.perf_counter(), time.process_time()
            pairs = library.duplicates()
            return time.perf_counter() - began, time.process_time() - began_cpu, len(pairs)

    timed(groups[:2])  # loads the kernels
    small, large = np.mean([timed(groups[tenth::10]) for tenth in range(0, 10, 2)], axis=0), timed(groups)
    for files, (seconds, cpu, pairs) in {25: small, 250: large}.items():
        print(f"{files:3} files: {seconds:.2f} s ({cpu:.2f} s of CPU), {pairs:.0f} pairs")
    print(f"ten times the files: {large[0] / small[0]:.1f}x the time ({large[1] / small[1]:.1f}x the CPU)")
