"""Damaged copies of valid files, and values of the wrong kind."""

import datetime
import io
import json
import math
import tarfile
import zipfile

from hypothesis import strategies as st

_TOKENS = [
    *(bytes([byte]) for byte in b"\x00\xff\x7f\x80\n\r\t ,;|\"'\\#=[]{}-.09"),
    *(b"\r\n", b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"1e999", b"NaN", b"\\ud800"),
]
# Evenly spread: hypothesis's own integers crowd at the start of a file.
_PLACES = st.randoms(use_true_random=True).map(lambda rng: rng.random())
_EDITS = st.tuples(
    _PLACES,
    st.sampled_from(["overwrite"] * 5 + ["insert", "insert", "delete", "repeat", "truncate"]),
    st.sampled_from(_TOKENS) | st.binary(min_size=1, max_size=2),
)


def damaged(content):
    def edit(edits):
        result = content.encode() if isinstance(content, str) else content
        for place, kind, piece in edits:
            head, tail = result[: (at := int(place * len(result)))], result[at:]
            changed = {
                "overwrite": piece + tail[len(piece) :],
                "insert": piece + tail,
                "delete": tail[len(piece) :],
                "repeat": tail[:16] + tail,
                "truncate": b"",
            }
            result = head + changed[kind]
        return result

    return st.lists(_EDITS, min_size=1, max_size=3).map(edit)


def one_damaged(files):
    """The same files by name, with one of them damaged."""
    return st.one_of(
        damaged(content).map(lambda changed, name=name: files | {name: changed})
        for name, content in files.items()
    )


def odd_values(*words):
    """Anything that TOML can hold. `words` are names that the reader knows."""
    names = st.sampled_from(["", " ", "x", "a.b", "..", "\0", "é" * 300, *words])
    scalars = names | st.sampled_from(
        [
            *(0, 1, 2, -1, 40, 2**32, 2**63, 10**30, 10**400),
            *(0.0, 0.5, -0.5, 1e-320, 1e308, math.inf, -math.inf, math.nan),
            *(True, False, datetime.date(2020, 1, 2)),
        ]
    )
    flat = scalars | st.lists(scalars, max_size=3) | st.dictionaries(names, scalars, max_size=3)
    return st.one_of(scalars, flat, st.lists(flat, max_size=2), st.dictionaries(names, flat))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value) if isinstance(value, str | bool) else str(value)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        end = archive.offset + 2 * tarfile.BLOCKSIZE  # damage to the padding would test nothing
    return file.getvalue()[:end]
