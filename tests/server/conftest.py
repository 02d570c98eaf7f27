import socket
import threading
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from fastapi import FastAPI
from footage import shot
from pictures import EDITS, save_scenes, scene
from PIL import Image

import cbindex
from cbindex.media.encoding import write_video
from cbindex.server import create_app
from cbindex.server.running import server_for


@contextmanager
def _served(path, deploy=server_for, **options):
    server = deploy(create_app(path, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def served():
    """Starts a server on a free loopback port, and gives a client of it."""
    return _served


@pytest.fixture(scope="session")
def mounted():
    """Deploys an application at /tools/cbi, inside another."""

    def deploy(app):
        parent = FastAPI(lifespan=app.router.lifespan_context)
        parent.mount("/tools/cbi", app)
        return server_for(parent)

    return deploy


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    """000.png to 005.png, a crop of the first, a picture with markup for a name, and a video of three shots."""
    folder = tmp_path_factory.mktemp("media")
    first, *_ = save_scenes(folder, range(6))
    EDITS["cropped"](Image.open(first)).save(folder / "crop.png")
    Image.fromarray(scene(6)).save(folder / "<img src=x onerror=alert(1)>.html", "PNG")
    write_video(folder / "reel.mp4", [each for name in ("coffee", "astronaut", "chelsea") for each in shot(name, 40)])
    return folder


@pytest.fixture(scope="session")
def archive(media):
    with cbindex.Library() as library:
        library.add(media)
        yield library


@pytest.fixture(scope="session")
def client(archive):
    """Of a writable server. Tests undo what they change."""
    with _served(archive.path, writable=True) as client:
        yield client


@pytest.fixture(scope="session")
def rows():
    return np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)


@pytest.fixture
def collection(tmp_path, rows):
    with cbindex.create(tmp_path / "vectors.cbi", 4) as collection:
        collection.add(rows, metadata=[{"odd": number % 2} for number in range(len(rows))])
        yield collection


@pytest.fixture
def letter(tmp_path):
    """A document of three pages, of which the second stands upright, in the library `letters.cbi` beside it."""
    first, *rest = (Image.fromarray(scene(seed, (150, 200) if seed == 2 else (200, 150))) for seed in (1, 2, 3))
    first.save(tmp_path / "letter.tif", save_all=True, append_images=rest)
    with cbindex.Library(tmp_path / "letters.cbi") as library:
        library.add(tmp_path / "letter.tif")
    return tmp_path / "letter.tif"
