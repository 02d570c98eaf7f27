"""Scores on the labelled pairs. All pictures of a half lie in one library, as they would in an archive."""

import time
from collections import Counter, defaultdict

import numpy as np
from PIL import Image

from bench.photos.copies.cases import labelled_pairs

_CLAIMS = ("identical", "same content", "contained")


def forget_verdicts(library):
    with library.store.transaction():
        for name in library.store.blobs.named("verdict/") + library.store.blobs.named("examined/"):
            del library.store.blobs[name]


def _cases(sets, options):
    rows = labelled_pairs(sets.data, options.fixed_camera, sets.work / f"half-{options.half}", options.half)
    return rows, sorted({path for _, a, b, _ in rows for path in (a, b)})


def relations(sets, options):
    """The relation that cbindex gives to each edited copy and to each hard negative."""
    rows, paths = _cases(sets, options)
    with sets.library(f"half-{options.half}.cbi", paths) as library:
        forget_verdicts(library)
        start = time.process_time()
        found = {frozenset((pair.a, pair.b)): pair.relation for pair in library.duplicates()}
        print(f"{len(found):,} pairs among {len(paths):,} files, in {time.process_time() - start:.0f} s of CPU")
    given = defaultdict(Counter)
    for kind, a, b, right in rows:
        relation = found.get(frozenset((a, b)), "no pair")
        given[right, kind][relation] += 1
        if relation != right if right else relation in _CLAIMS:
            print(f"wrong: {a.name} and {b.name}: {relation}")
    for (right, kind), counts in sorted(given.items(), key=lambda item: str(item[0])):
        print(f"{right or 'negative':13} {kind:20} {dict(counts)}")
    copies = [(right, counts) for (right, _), counts in given.items() if right]
    negatives = sum((counts for (right, _), counts in given.items() if not right), Counter())
    total = sum(counts.total() for _, counts in copies)
    print(f"copies listed: {total - sum(counts['no pair'] for _, counts in copies)} of {total}")
    print(f"under their right relation: {sum(counts[right] for right, counts in copies)}")
    print(f"false claims: {sum(negatives[each] for each in _CLAIMS)} of {negatives.total()} negatives")


def oxford(sets, options):
    """Every pair among the Oxford photos, which hold real second exposures and one known pair of copies."""
    with sets.library("oxford.cbi", sets.photos("oxford/photos")) as library:
        forget_verdicts(library)
        for pair in library.duplicates():
            print(pair.a.stem, pair.b.stem, pair.relation, pair.a_coverage, pair.b_coverage)


def peers(sets, options):
    """PDQ, in all eight orientations, and imagededup's pHash, at their own thresholds. They name no relation."""
    import pdqhash
    from imagededup.methods import PHash

    rows, paths = _cases(sets, options)
    phash = PHash(verbose=False)
    pdq = {}
    hashes = {}
    for path in paths:
        image = Image.open(path).convert("RGB")
        hashes[path] = phash.encode_image(image_array=np.asarray(image))
        image.thumbnail((512, 512))  # as PDQ's own tools do
        pdq[path] = np.array(pdqhash.compute_dihedral(np.asarray(image))[0])
    for name, is_copy in {
        "PDQ, up to 31 bits": lambda a, b: (pdq[a] != pdq[b][0]).sum(axis=1).min() <= 31,
        "imagededup pHash, up to 10 bits": lambda a, b: phash.hamming_distance(hashes[a], hashes[b]) <= 10,
    }.items():
        copies = [is_copy(a, b) for _, a, b, right in rows if right]
        negatives = [is_copy(a, b) for _, a, b, right in rows if not right]
        print(f"{name}: {sum(copies)} of {len(copies)} copies; {sum(negatives)} of {len(negatives)} negatives")
