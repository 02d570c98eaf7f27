"""Scores that do not depend on the machine's load."""

import io
import shutil
import time
from collections import Counter

import numpy as np
from photos_sets import AsmkPeer, opencv_sift
from PIL import Image, ImageDraw, ImageOps

import cbindex
from cbindex.evaluation import ground_truth
from cbindex.evaluation.retrieval import evaluate


def _top_four(rankings):
    return np.mean([sum(found // 4 == query // 4 for found in ranking[:4]) for query, ranking in enumerate(rankings)])


def _ukbench_score(library, paths, queries, signature=None):
    number = {path: place for place, path in enumerate(paths)}
    return _top_four([number[hit.path] for hit in library.search(query, signature=signature)] for query in queries)


def ukbench(sets, options):
    """The UKBench score, of 4."""
    paths = sets.photos("ukbench")
    with sets.library("ukbench", paths, options.deep) as library:
        queries = list(map(library.frame, paths))
        for signature in None, "asmk", "colour", "words", *["dinov2"] * options.deep:
            print(f"cbindex {signature or 'default':8} {_ukbench_score(library, paths, queries, signature):.3f}")
    if not options.no_peer:
        descriptors = list(map(opencv_sift, paths))
        print(f"asmk package     {_top_four(map(AsmkPeer(descriptors).train().index().search, descriptors)):.3f}")


def covers(sets, options):
    """Covers among 1,000 other photos, and verified hits for unrelated queries."""
    queries, paths = sets.photos("dvd/queries"), sets.photos("dvd/reference") + sets.others
    with sets.library("covers", paths, options.deep) as library:
        frames = list(map(library.frame, queries))
        for signature in None, *["dinov2"] * options.deep:
            best = [library.search(frame, signature=signature)[0] for frame in frames]
            right = [hit.path == paths[0].with_name(query.name) for hit, query in zip(best, queries, strict=True)]
            print(
                f"cbindex {signature or 'default':8} top-1 {np.mean(right):.3f}, "
                f"verified {sum(hit.verified for hit in best)}"
            )

        def wrongly_verified(query, own=None):
            return any(hit.verified and hit.path != own for hit in library.search(query))

        print(f"unrelated photos verified: {sum(map(wrongly_verified, sets.unrelated))} of {len(sets.unrelated)}")
        wrong = sum(map(wrongly_verified, frames, [paths[0].with_name(query.name) for query in queries]))
        print(f"phone photos verified on another cover: {wrong} of {len(queries)}")
    if not options.no_peer:
        peer = AsmkPeer([opencv_sift(path, 1000) for path in paths]).train().index()
        right = [paths[peer.search(opencv_sift(query))[0]] == paths[0].with_name(query.name) for query in queries]
        print(f"asmk package     top-1 {np.mean(right):.3f}")


def _captioned(image):
    image = image.copy()
    ImageDraw.Draw(image).text(
        (8, image.height * 0.8), "BREAKING NEWS 24", font_size=image.width / 11, stroke_width=2, stroke_fill="black"
    )
    return image


def _recompressed(image):
    ImageOps.scale(image, 0.6).save(buffer := io.BytesIO(), "JPEG", quality=30)
    return Image.open(buffer)


EDITS = {
    "cropped to 40%": lambda image: image.crop(
        (image.width / 4, image.height / 5, image.width * 0.88, image.height * 0.83)
    ),
    "turned by 30": lambda image: image.rotate(30, Image.Resampling.BICUBIC),
    "mirrored": ImageOps.mirror,
    "recoloured": lambda image: Image.merge("RGB", image.point(lambda value: 255 * (value / 255) ** 0.6).split()[::-1]),
    "grey": ImageOps.grayscale,
    "captioned": _captioned,
    "recompressed": _recompressed,
}


def edits(sets, options):
    """Edited copies: searching with them, and finding them as duplicates."""
    originals, folder = sets.others[::25], sets.work / "edits"
    folder.mkdir(exist_ok=True)
    source = {}
    with sets.library("covers", sets.photos("dvd/reference") + sets.others) as library:
        for name, edit in EDITS.items():
            copies = [folder.resolve() / f"{name}-{place}.jpg" for place in range(len(originals))]
            for original, copy in zip(originals, copies, strict=True):
                if not copy.exists():
                    edit(Image.open(original).convert("RGB")).save(copy, quality=90)
                source[copy] = source[original] = original
            best = [library.search(copy)[0] for copy in copies]
            right = [hit for hit, original in zip(best, originals, strict=True) if hit.path == original]
            print(f"{name:15} first {len(right)}, and verified {sum(hit.verified for hit in right)}, of {len(best)}")
    with sets.library("copies", [*source, *sets.others[:200]]) as library:
        found = Counter(source.get(pair.a, pair.a) == source.get(pair.b, pair.b) for pair in library.duplicates())
    expected = len(originals) * len(EDITS) * (len(EDITS) + 1) // 2
    print(
        f"duplicates among these and other views: precision {found[True] / found.total():.3f}, "
        f"recall {found[True] / expected:.3f}"
    )


def growth(sets, options):
    """UKBench added in instalments. Compare with `ukbench`."""
    paths = sets.photos("ukbench")
    for instalments in (4, 600), (4, 310, 600):  # the second ends on a vocabulary that is just not due again
        shutil.rmtree(sets.work / "growth", ignore_errors=True)
        with cbindex.Library(sets.work / "growth") as library:
            for count in instalments:
                library.add(paths[:count])
            print(f"{instalments}: {_ukbench_score(library, paths, paths):.3f}")


def feedback(sets, options):
    """Corel: precision at 20 among unlabelled photos, over three rounds of 20 labels."""
    paths = sets.photos("corel")
    with sets.library("corel", paths) as library:
        category = {library.file(path).keyframes[0]: int(path.stem) // 100 for path in paths}
        # Labels use up a category, so precision at 20 cannot stay at 1 where it has under 81 photos.
        print(f"{min(Counter(category.values()).values())} photos in the smallest category")
        for signature in None, "colour", "gabor", "log-polar", ("colour", "gabor", "log-polar"):
            rounds = [_feedback_rounds(library, category, query, signature) for query in list(category)[::10]]
            before, after, ceiling = np.mean(rounds, axis=0).round(3).tolist()
            print(f"{signature or 'default'!s:35} without labels {before}, with them {after}, at best {ceiling}")


def _feedback_rounds(library, category, query, signature):
    """Each round labels the 20 best photos that have no label. Both precisions are on the photos left at the end."""
    labels = {query: True}

    def unlabelled(learn):
        good, bad = ([each for each, label in labels.items() if label == wanted and learn] for wanted in (True, False))
        hits = library.search(query, len(labels) + 20, signature=signature, positives=good[1:], negatives=bad)
        return [hit.keyframe for hit in hits if hit.keyframe not in labels][:20]

    for _ in range(3):
        labels |= {each: category[each] == category[query] for each in unlabelled(learn=True)}
    left = sum(category[each] == category[query] for each in category if each not in labels)
    found = [sum(category[each] == category[query] for each in unlabelled(learn)) for learn in (False, True)]
    return np.divide([*found, min(left, 20)], 20)


def reductions(sets, options):
    """Correspondence analysis against tf-idf and topic models, on one vocabulary. Times are CPU seconds."""
    for name, size, k in ("ukbench", 4, 3), ("corel", 100, 20):
        paths = sets.photos(name)
        shutil.rmtree(sets.work / "reductions", ignore_errors=True)
        sets.library(name, paths).close()
        shutil.copytree(sets.work / name, sets.work / "reductions")
        with cbindex.Library(sets.work / "reductions") as library:
            for signature in "words", "ca", "lsa", "plsa", "lda":
                start = time.process_time()
                library.prepare(signature, words=5000)
                built = time.process_time()
                for keyframe in range(100):
                    library.search(keyframe, signature=signature)
                asked = time.process_time()
                scores = evaluate(library, ground_truth.from_groups_of(paths, size), {"": signature}, k=k)[""]
                print(
                    f"{name:8}{signature:6} mAP {scores.map:.3f}  P@{k} {scores.precision:.3f}"
                    f"  build {built - start:5.1f} s  query {(asked - built) * 10:.1f} ms",
                    flush=True,
                )
