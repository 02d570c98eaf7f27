"""The page in headless Chromium."""

import os
import shutil

import pytest
from footage import shot
from pictures import encoded, scene
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import cbindex

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the page is tested in Chromium, and none is on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser, client):
    """The library's page. A script error, an alert or a breach of the page's policy fails the test."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.goto(str(client.base_url))
    expect(page.locator(".card")).to_have_count(9)
    yield page
    page.close()
    assert not faults


def png(pixels):
    return encoded(Image.fromarray(pixels), "PNG")


def pick(page, content):
    page.set_input_files("#file", {"name": "query.png", "mimeType": "image/png", "buffer": content})


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_browse_click_and_narrow_down(page):
    expect(page.get_by_text("<img src=x onerror=alert(1)>.html")).to_be_visible()
    button(page, "Search with 000.png").click()
    verified = page.locator(".verified .name")
    expect(verified).to_have_text(["000.png", "crop.png"])
    expect(page.locator(".verified polygon")).to_have_count(2)
    page.get_by_label("Hide near-duplicates").check()
    expect(verified).to_have_text(["000.png"])
    page.get_by_label("Compare by").select_option("colour")
    expect(page.locator(".card").first).to_contain_text("distance 0.00")


def test_marks_refine_the_results(page):
    button(page, "Search with 000.png").click()
    button(page, "Relevant: 003.png").click()
    button(page, "Not relevant: crop.png").click()
    button(page, "Refine").click()
    expect(page.get_by_role("heading", name="Refined results")).to_be_visible()
    expect(page.locator(".verified .name")).to_have_text(["000.png"])
    expect(button(page, "Relevant: 003.png")).to_have_attribute("aria-pressed", "true")
    expect(button(page, "View crop.png")).to_have_count(0)


def test_a_region_by_mouse_and_by_keyboard_at_phone_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    collage = scene(1, (400, 150))
    collage[:, :200], collage[:, 200:] = scene(1), scene(2)
    pick(page, png(collage))
    verified = page.locator(".verified .name")
    expect(verified).to_have_count(2)
    box = page.locator("#stage").bounding_box()
    page.mouse.move(box["x"] + 0.52 * box["width"], box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + box["height"])
    page.mouse.up()
    expect(verified).to_have_text(["002.png"])
    for key in [*["ArrowLeft"] * 14, "Enter"]:
        page.keyboard.press(key)
    expect(verified).to_have_text(["001.png"])
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 360


@pytest.mark.parametrize(
    "event", ["new DragEvent('drop', {dataTransfer})", "new ClipboardEvent('paste', {clipboardData: dataTransfer})"]
)
def test_drop_and_paste(page, event):
    script = f"""bytes => {{
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "query.png"));
        document.dispatchEvent({event});
    }}"""
    page.evaluate(script, list(png(scene(4))))
    expect(page.locator(".verified .name")).to_have_text(["004.png"])


def test_no_match_and_no_picture_are_said_plainly(page):
    pick(page, png(scene(99)))
    expect(page.locator("#status")).to_contain_text("No confident match")
    pick(page, b"some text")
    expect(page.locator("#status")).to_contain_text("not a picture in a known format")


def test_a_video_plays_from_its_moment_or_shows_its_keyframes(page):
    pick(page, png(shot("astronaut", 40)[20]))
    page.evaluate("document.addEventListener('play', ({target}) => target.pause(), true)")
    page.locator(".verified .cover").first.click()
    expect(page.locator("#strip button")).to_have_count(3)
    expect(page.locator("#strip button").nth(1)).to_have_attribute("aria-current", "true")
    assert 1.6 <= page.locator("video").evaluate("video => video.currentTime") < 3.2
    page.keyboard.press("Escape")

    page.route("**/media", lambda route: route.fulfill(body=b"a codec of another age"))
    page.reload()
    expect(page.get_by_text("Start with a picture")).to_be_visible()
    pick(page, png(shot("astronaut", 40)[20]))
    page.locator(".verified .cover").first.click()
    expect(page.locator("#viewer-note")).to_contain_text("these are its keyframes")
    expect(page.locator("#screen img")).to_be_visible()


def test_more_hits_are_appended(page):
    def answer(route):
        hit = {"path": "a.png", "kind": "photo", "size": [4, 3], "score": 0.5, "distance": None}
        count = min(30, int(route.request.url.rpartition("k=")[2]))
        route.fulfill(json={"hits": [hit | {"keyframe": number} for number in range(count)]})

    page.route("**/search?*", answer)
    button(page, "Search with 000.png").click()
    expect(page.locator(".card")).to_have_count(24)
    button(page, "Show more").click()
    expect(page.locator(".card")).to_have_count(30)
    expect(button(page, "Show more")).to_be_hidden()


def test_a_pair_is_dismissed_and_restored(page, archive):
    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator(".pair .name")).to_have_text(["000.png", "crop.png"])
    button(page, "Not a copy").click()
    expect(button(page, "Undo")).to_be_visible()
    assert not archive.duplicates()
    button(page, "Undo").click()
    expect(button(page, "Not a copy")).to_be_visible()


def test_the_token_form_leads_to_an_empty_library(page, served):
    with cbindex.Library() as library, served(library.path, token="a-token-for-these-tests") as client:
        page.goto(str(client.base_url))
        for token, outcome in ("wrong", "That is not the token"), ("a-token-for-these-tests", "The library is empty"):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(outcome)).to_be_visible()


def test_the_page_works_under_a_prefix(page, served, mounted, archive):
    with served(archive.path, mounted, token="a-token-for-these-tests") as client:
        page.goto(f"{client.base_url}/tools/cbi")
        page.get_by_label("Token").fill("a-token-for-these-tests")
        page.keyboard.press("Enter")
        button(page, "Search with 000.png").click()
        expect(page.locator(".verified .name")).to_have_text(["000.png", "crop.png"])
        expect(page.locator(".verified img").first).to_have_js_property("naturalWidth", 192)


def test_a_hit_shows_its_page_and_that_it_is_offline(page, served, letter):
    letter.unlink()
    with served(letter.with_name("letters.cbi")) as client:
        page.goto(str(client.base_url))
        expect(page.locator(".card .badge")).to_have_text(["3 pages", "Offline"])
        pick(page, png(scene(3)))
        expect(page.locator(".verified .badge")).to_have_text(["✓ Verified", "Page 3", "Offline"])
        page.locator(".verified .cover").click()
        expect(page.locator("#viewer-path")).to_contain_text("200 × 150 · page 3 of 3 · offline")
        button(page, "Go to page 2").click()
        expect(page.locator("#viewer-path")).to_contain_text("150 × 200 · page 2 of 3")


def test_a_pair_with_an_offline_file_is_marked(page, archive):
    (pair,) = archive.duplicates()
    away = pair.b.rename(pair.b.with_name("away"))
    try:
        page.get_by_role("link", name="Duplicates").click()
        expect(page.locator(".pair h3")).to_have_text("contained")
        expect(page.locator(".pair .absent")).to_have_count(1)
    finally:
        away.rename(pair.b)
