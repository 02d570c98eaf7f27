"""Drawn forms, slides and screenshots. The pages of one template differ in anything from one character to all text."""

import random
from functools import cache

from PIL import Image, ImageDraw, ImageFont

_FONTS = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "LiberationSans-Regular.ttf", "LiberationSerif-Regular.ttf")
_font = cache(ImageFont.truetype)


def _words(chance, count):
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
    return " ".join("".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(count)).capitalize()


def _entries(chance, count):
    return [
        f"{_words(chance, chance.randint(1, 3))} {chance.randint(10, 999)}.{chance.randint(10, 99)}"
        for _ in range(count)
    ]


def _variants(chance, count):
    """Six sets of entries: the first, then with another digit, another word, no decimal point, one less, all new."""
    first = _entries(chance, count)
    changes = [
        lambda text: text[:-1] + chance.choice([digit for digit in "0123456789" if digit != text[-1]]),
        lambda text: f"{_words(chance, 2)} {text.split()[-1]}",
        lambda text: text.replace(".", " "),
        lambda text: "",
    ]
    changed = [
        [*first[:place], change(first[place]), *first[place + 1 :]]
        for place, change in zip(chance.sample(range(count), len(changes)), changes, strict=True)
    ]
    return [first, *changed, _entries(chance, count)]


def _colour(chance, low, high):
    return tuple(chance.randint(low, high) for _ in range(3))


def form(chance, entries):
    """A4 at 150 or 200 dpi, in 10 point type."""
    dpi = chance.choice([150, 200])
    face = chance.choice(_FONTS)
    page = Image.new("RGB", (round(8.27 * dpi), round(11.69 * dpi)), _colour(chance, 240, 255))
    draw = ImageDraw.Draw(page)
    font = _font(face, 10 * dpi / 72)
    draw.text((dpi, 0.6 * dpi), _words(chance, 3), "black", _font(face, 22 * dpi / 72))
    for row, entry in enumerate(entries):
        top = (1.5 + 0.5 * row) * dpi
        draw.text((dpi, top), _words(chance, 2), "black", font)
        draw.rectangle((3.2 * dpi, top - 0.08 * dpi, 7.3 * dpi, top + 0.25 * dpi), outline="grey", width=2)
        draw.text((3.3 * dpi, top), entry, (20, 20, 90), font)
    for row in range(10):
        draw.text((dpi, (8.2 + 0.25 * row) * dpi), _words(chance, 13), "black", font)
    return page


def slide(chance, entries):
    width, height = chance.choice([(1280, 720), (1920, 1080), (1024, 768)])
    face = chance.choice(_FONTS)
    dark = chance.random() < 0.4
    page = Image.new("RGB", (width, height), _colour(chance, 10, 60) if dark else _colour(chance, 235, 255))
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, width, 0.17 * height), _colour(chance, 40, 160))
    draw.text((0.05 * width, 0.04 * height), _words(chance, 4), "white", _font(face, height / 14))
    for _ in range(25):
        centre = chance.uniform(0.75, 0.95) * width, chance.uniform(0.25, 0.85) * height, chance.uniform(8, 45)
        draw.regular_polygon(centre, chance.randint(3, 6), chance.uniform(0, 90), _colour(chance, 0, 255))
    draw.text((0.05 * width, 0.93 * height), _words(chance, 9), "grey", _font(face, height / 40))
    for row, entry in enumerate(entries):
        place = 0.08 * width, (0.26 + 0.12 * row) * height
        draw.text(place, entry, "white" if dark else "black", _font(face, height / 24))
    return page


def screenshot(chance, entries):
    """A window with menus, a side bar and a table, in type of 12 to 15 pixels."""
    width, height = chance.choice([(1366, 768), (1920, 1080), (1440, 900)])
    font = _font(chance.choice(_FONTS), chance.randint(12, 15))
    dark = chance.random() < 0.4
    ink = (205, 205, 205) if dark else (40, 40, 40)
    page = Image.new("RGB", (width, height), (30, 30, 34) if dark else "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, width, 60), _colour(chance, 60, 140))
    draw.text((20, 20), _words(chance, 14), "white", font)
    draw.rectangle((0, 60, 260, height), (50, 50, 56) if dark else (232, 232, 238))
    for top in range(90, height - 30, 38):
        draw.regular_polygon((28, top + 8, 11), chance.randint(3, 8), chance.uniform(0, 90), _colour(chance, 0, 255))
        draw.text((50, top), _words(chance, 2), ink, font)
    for row, entry in enumerate(entries):
        top = 100 + row * (height - 140) // len(entries)
        draw.line((280, top - 12, width - 20, top - 12), "grey")
        draw.text((300, top), _words(chance, 7), ink, font)
        draw.text((0.7 * width, top), entry, ink, font)
    return page


KINDS = {"forms": (form, 12), "slides": (slide, 5), "screenshots": (screenshot, 14)}


def pages(kind, template):
    """Six different pages on the template with this number."""
    draw, count = KINDS[kind]
    for entries in _variants(random.Random(f"entries {kind} {template}"), count):
        yield draw(random.Random(f"{kind} {template}"), entries)
