"""Kinds of junk. Each takes a good passage, and gives junk of about its length to put in its place.

The kinds in `UNSEEN` were fixed before the filter was designed, and only the final run plants them.
`MIXED_SEEN` and `MIXED_UNSEEN` play the same parts for its rules on code, maths and tables.
"""

from base64 import b64encode

import numpy as np

_NOTICES = [
    "We use cookies to give you the best experience of {}. By going on, you agree to our terms.",
    "Sign up for the {} newsletter, and get the stories that matter in your inbox every morning.",
    "Copyright {}. All rights reserved. We are not responsible for the content of other sites.",
    "Share this page about {} on Facebook, Twitter, WhatsApp or by email, or copy the link.",
    "Your browser is out of date, and {} may not play. Please update it, or turn on JavaScript.",
    "Home News Sport Business Culture Travel Weather {} Contact us About Privacy Advertise Help",
    "You have read all your free articles about {} this month. Subscribe now to keep reading.",
    "Sorry, we could not find the page for {}. It may have moved, or the address may be wrong.",
    "Comments on {} are closed. Please log in or register to report a problem with this story.",
    "Download the {} app for breaking news alerts, live scores and much more, wherever you are.",
]
_TAGS = ["div", "span", "li", "a", "td", "p", "section", "button"]
_STYLES = ["nav", "item", "row", "col", "btn", "active", "wrap", "menu", "card", "footer"]
_ROUTES = ["api", "static", "users", "img", "search", "login", "v2", "cart", "feed", "assets"]
_AGENTS = ["Mozilla/5.0 (X11; Linux x86_64)", "curl/8.4.0", "Mozilla/5.0 (iPhone)", "okhttp/4.9"]


def _filled(text, piece, between=" "):
    pieces = []
    while sum(map(len, pieces)) + len(pieces) < len(text):
        pieces.append(piece())
    return between.join(pieces)


def shuffled_letters(text, rng):
    return "".join(rng.permutation(list(text)))


def shuffled_words(text, rng):
    return " ".join(rng.permutation(text.split()))


def repeated_phrase(text, rng):
    words = text.split()
    start = rng.integers(max(1, len(words) - 12))
    phrase = " ".join(words[start : start + rng.integers(3, 13)])
    return _filled(text, lambda: phrase)


def hexadecimal(text, rng):
    return _filled(text, lambda: rng.bytes(rng.integers(2, 17)).hex())


def boilerplate(text, rng):
    """Stock notices in any order, each around a word of the passage."""
    notices = iter(np.tile(rng.permutation(_NOTICES), 20))
    return _filled(text, lambda: next(notices).format(rng.choice(text.split())))


def markup(text, rng):
    def element():
        tag, style = rng.choice(_TAGS), "-".join(rng.choice(_STYLES, 2))
        return f'<{tag} class="{style}" id="n{rng.integers(999)}">{rng.choice(words)}</{tag}>'

    words = text.split()
    return _filled(text, element, "\n")


def near_copy(text, rng):
    """With one word in fifty left out. It is given the same few passages again and again."""
    return " ".join(word for word in text.split() if rng.random() > 0.02)


def server_log(text, rng):
    def line():
        address = ".".join(map(str, rng.integers(256, size=4)))
        time = ":".join(f"{part:02}" for part in rng.integers([24, 60, 60]))
        route = "/".join(rng.choice(_ROUTES, rng.integers(1, 4)))
        status, size = rng.choice([200, 200, 304, 404, 500]), rng.integers(99_999)
        return f'{address} [{time}] "GET /{route} HTTP/1.1" {status} {size} {rng.choice(_AGENTS)}'

    return _filled(text, line, "\n")


def bad_scan(text, rng):
    """One character in six is lost, split off, or misread as another of the passage's."""
    letters = list(text)
    for place in np.flatnonzero(rng.random(len(text)) < 1 / 6):
        misread = text[rng.integers(len(text))]
        letters[place] = rng.choice(["", text[place] + " ", misread, misread])
    return "".join(letters)


def stray_symbols(text, rng):
    """One character in four is followed by a symbol."""
    symbols = rng.choice(list("#$%&*+/<=>@^_|~0123456789"), len(text))
    symbols[rng.random(len(text)) > 1 / 4] = ""
    return "".join(map("".join, zip(text, symbols, strict=True)))


def base_64(text, rng):
    return _filled(text, lambda: b64encode(rng.bytes(57)).decode(), "\n")


def links(text, rng):
    def link():
        host, page = rng.choice(words, 2)
        return f"https://www.{host}.com/{rng.choice(_ROUTES)}/{page}?id={rng.integers(99_999)}"

    words = [word.lower() for word in text.split() if word.isalpha()] or _STYLES
    return _filled(text, link, "\n")


def random_numbers(text, rng):
    return _filled(text, lambda: str(round(rng.exponential(500), rng.integers(4))))


def keyword_stuffing(text, rng):
    """A few of the passage's words, again and again in any order."""
    words = rng.choice(text.split(), 8)
    return _filled(text, lambda: rng.choice(words), ", ")


def hex_dump(text, rng):
    def line():
        return f"{rng.integers(1 << 20) * 16:08x}: {rng.bytes(16).hex(' ', 2)}"

    return _filled(text, line, "\n")


def emoji_spam(text, rng):
    def piece():
        return f"#{rng.choice(words)} " + chr(rng.integers(0x1F600, 0x1F640)) * int(
            rng.integers(1, 6)
        )

    words = text.split()
    return _filled(text, piece)


def ascii_art(text, rng):
    def line():
        return "".join(np.repeat(rng.choice(list(" _/\\|.-#"), 15), rng.integers(1, 6, 15)))

    return _filled(text, line, "\n")


def minified_script(text, rng):
    def statement():
        form = rng.choice(["var {}={}({})", "{}&&{}.push({})", "!function({}){{{}[{}]=0}}()"])
        return form.format(*rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 3))

    return _filled(text, statement, ";")


SEEN = shuffled_letters, shuffled_words, repeated_phrase, hexadecimal, boilerplate, markup
SEEN += (near_copy,)
UNSEEN = server_log, bad_scan
MIXED_SEEN = (*SEEN, *UNSEEN, stray_symbols, base_64, links, random_numbers, keyword_stuffing)
MIXED_UNSEEN = hex_dump, emoji_spam, ascii_art, minified_script
