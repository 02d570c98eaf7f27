"""Shots, keyframes and scenes: quality and speed, beside PySceneDetect."""

import time

import numpy as np

from bench.video.footage import RATE, film, montage
from cbindex.media.video import Video
from cbindex.video import keyframes, scenes
from cbindex.video.shots import detect_shots
from cbindex.video.similarity import histograms
from cbindex.video.summary import summarise

STYLES = ("gradual", "fast", "flashes")


def f1(found, spans, tolerance):
    """Each boundary may claim one true (first, last) span, if it lies within `tolerance` of it."""
    left = list(spans)
    for frame in found:
        near = [span for span in left if span[0] - tolerance <= frame <= span[1] + tolerance]
        if near:
            left.remove(near[0])
    return 2 * (len(spans) - len(left)) / (len(spans) + len(found))


def labelled_videos(args):
    for path in sorted((args.data / "shots").glob("*.mp4")):
        lines = path.with_suffix(".txt").read_text().split()
        yield path, [(int(line.split("~")[0]), int(line.split("~")[-1])) for line in lines]


def peer_detectors():
    """Each with its defaults, and with no minimum shot length, which fast cutting needs."""
    import scenedetect

    for name in ("Adaptive", "Content", "Histogram", "Hash"):
        detector = getattr(scenedetect, f"{name}Detector")
        yield name, detector
        yield f"{name}, short shots", lambda detector=detector: detector(min_scene_len=1)


def peer_boundaries(path, detector):
    import scenedetect

    return [start.frame_num for start, _ in scenedetect.detect(str(path), detector())[1:]]


def shot_quality(args):
    """Shot F1 within 2 frames, beside PySceneDetect's best detector for each video."""
    composed = (montage(args.data, args.cache, style, args.seed) for style in STYLES)
    for path, spans in [*labelled_videos(args), *composed]:
        ours = f1([shot.start_frame for shot in detect_shots(path)[1:]], spans, 2)
        line = f"{path.stem:12} cbindex {ours:.3f}"
        if not args.no_peers:
            best, name = max((f1(peer_boundaries(path, make), spans, 2), name) for name, make in peer_detectors())
            line += f"   PySceneDetect {best:.3f} ({name})"
        print(line, flush=True)


def decode(path):
    import av

    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass


def shot_speed(args):
    """Seconds to detect shots, best of five, beside bare decoding with PyAV on all cores."""
    import scenedetect

    rivals = {"decoding": decode, "cbindex": detect_shots}
    rivals["PySceneDetect"] = lambda path: peer_boundaries(path, scenedetect.AdaptiveDetector)
    for path, _ in labelled_videos(args):
        best = dict.fromkeys(rivals, np.inf)
        for _ in range(5):
            for name, run in rivals.items():
                began = time.perf_counter()
                run(path)
                best[name] = min(best[name], time.perf_counter() - began)
        times = "  ".join(f"{name} {seconds:.2f} s" for name, seconds in best.items())
        ratios = best["cbindex"] / best["decoding"], best["PySceneDetect"] / best["cbindex"]
        print(f"{path.stem:8} {times}   {ratios[0]:.2f}x the decoding time, {ratios[1]:.2f}x PySceneDetect's speed")


def keyframe_quality(args):
    """Keyframes per shot, fidelity and reconstruction degree on every frame, beside as many evenly spaced ones."""
    scores = {}
    for path, _ in labelled_videos(args):
        with Video(path) as video:
            rows = histograms(frame.picture(160) for frame in video.frames())
        for method in ("coverage", *keyframes.METHODS):
            for shot in filter(lambda shot: shot.keyframes, summarise(path, method)):
                own, chosen = rows[shot.start_frame : shot.end_frame], np.array(shot.keyframes) - shot.start_frame
                choices = chosen, keyframes.evenly_spaced(len(own), len(chosen))
                measures = keyframes.fidelity, keyframes.reconstruction_degree
                scores.setdefault(method, []).append([len(chosen), *(m(own, c) for m in measures for c in choices)])
    for method, values in scores.items():
        line = "{:10} {:.1f} a shot   fidelity {:.3f} (even {:.3f})   reconstruction {:.2f} (even {:.2f})"
        print(line.format(method, *np.mean(values, axis=0)))


def scene_quality(args):
    """Scene F1 within 2 seconds on four composed films, without and with merging."""
    films = [film(args.data, args.cache, seed) for seed in range(args.seed, args.seed + 4)]
    boards = [(scenes.storyboard(path), [(start, start) for start in starts]) for path, starts in films]

    def score(method, merge):
        found = ((scenes.group_shots(board, method, merge=merge), spans) for board, spans in boards)
        return np.mean([f1([scene.start_frame for scene in own[1:]], spans, 2 * RATE) for own, spans in found])

    for method in scenes.METHODS:
        print(f"{method:12} {score(method, False):.3f}   merged {score(method, True):.3f}", flush=True)
