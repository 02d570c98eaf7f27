"""Scores that do not depend on the machine's load."""

import io
import shutil
import time
from collections import Counter

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import cbindex
from bench.photos.sets import AsmkPeer, opencv_sift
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
    """Corel: precision at 20 among the photos that three rounds of 20 labels leave unlabelled.

    Labels use up a category, the faster the better they were chosen, so all are judged on the same labels: once on
    those that the default asked for, and once on those of the best single signature.
    """
    paths, fusion = sets.photos("corel"), ("colour", "gabor", "log-polar")
    with sets.library("corel", paths) as library:
        category = {library.file(path).keyframes[0]: int(path.stem) // 100 for path in paths}

        def unlabelled(labels, signature, learn=True):
            good, bad = ([each for each in labels if labels[each] == wanted and learn] for wanted in (True, False))
            examples = {"positives": good[1:], "negatives": bad}
            hits = library.search(next(iter(labels)), len(labels) + 20, signature=signature, **examples)
            return [hit.keyframe for hit in hits if hit.keyframe not in labels][:20]

        for asking in None, "colour":
            right = Counter()
            for query in (queries := list(category)[::10]):
                labels = {query: True}
                for _ in range(3):
                    labels |= {each: category[each] == category[query] for each in unlabelled(labels, asking)}
                for signature, learn in (asking, False), *((each, True) for each in (None, *fusion, fusion)):
                    found = unlabelled(labels, signature, learn)
                    right[signature, learn] += sum(category[each] == category[query] for each in found)
            print(f"labels asked for by {asking or 'default'}")
            for (signature, learn), count in right.items():
                name = f"{signature or 'default'}{'' if learn else ', without the labels'}"
                print(f"  {name:36}{count / 20 / len(queries):.3f}")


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
                library.search(0, signature=signature)  # loads the kernels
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
