"""IPTC keywords, and how they are reconciled with those in XMP.

Programs write both, and the IPTC copy is lossy: it has a legacy code page, 64 bytes for a keyword,
and at times all keywords in one. The Metadata Working Group's guidelines (version 2.0) let XMP win,
unless the digest that Photoshop's resources keep of the IPTC block shows that it changed later.
"""

import contextlib
import dataclasses
import functools
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from tagjax.io import collect, texts

_IPTC_RESOURCE, _DIGEST_RESOURCE = b"8BIM\x04\x04", b"8BIM\x04\x25"
_CHARACTER_SET, _KEYWORD, _UTF8 = b"\x01\x5a", b"\x02\x19", b"\x1b%G"
_LONGEST = 64  # Bytes in a keyword.
_NO_DIGEST = (b"", bytes(16), hashlib.md5(usedforsecurity=False).digest())
_CODECS = (
    *("utf-8", "ascii", "latin-1", "cp1252", "mac-roman", "cp1250", "cp1251", "cp1253", "cp1254"),
    *("cp1255", "cp1256", "cp1257", "cp874", "cp932", "gbk", "cp949", "cp950", "iso8859-2"),
    *("iso8859-5", "koi8-r"),
)
_JOINED = re.compile(r";|,(?! )(?!(?<=\d,)\d{3}\b)")  # Not "Paris, France", nor "1,000".


@dataclasses.dataclass
class Record:
    """What the IPTC blocks of one image file hold."""

    values: list[bytes] = dataclasses.field(default_factory=list)  # The keywords.
    others: dict[int, list[bytes]] = dataclasses.field(default_factory=dict)  # By their numbers.
    is_utf8: bool = False  # Whether it says so. Not every program that writes UTF-8 does.
    stored_digest: bytes = b""
    digests: set[bytes] = dataclasses.field(default_factory=set)  # Of the blocks as they are.

    def add_resources(self, block: bytes) -> None:
        """Reads Photoshop's resources."""
        for kind, start, end in _resources(block):
            if kind == _IPTC_RESOURCE:
                self.add_fields(block[start:end])
            elif kind == _DIGEST_RESOURCE:
                self.stored_digest = block[start:end]

    def add_fields(self, block: bytes) -> None:
        """Reads an IPTC block. Raises ValueError at damage, and keeps the keywords before it."""
        end = 0
        for whole, value in _fields(block):
            field, end = whole[1:3], end + len(whole)
            if field == _CHARACTER_SET:
                self.is_utf8 = value == _UTF8
            elif field == _KEYWORD and value.strip(b"\0 "):
                self.values.append(value.rstrip(b"\0"))
            elif field[0] == _KEYWORD[0]:
                self.others.setdefault(field[1], []).append(value)
        self.digests |= {_digest(block), _digest(block[:end])}  # With its padding, and without.


def _resources(block: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each resource's signature and number, and the span of its data, which follows its size."""
    position = 0
    while position + 12 <= len(block):
        start = position + 6 + (block[position + 6] + 2) // 2 * 2 + 4  # A name, padded to even.
        size = int.from_bytes(block[start - 4 : start])
        yield block[position : position + 6], start, start + size
        position = start + size + size % 2


def _fields(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each field whole, and its value."""
    position = 0
    while block.startswith(b"\x1c", position):
        size = int.from_bytes(block[position + 3 : (start := position + 5)])
        if size & 0x8000:  # The size of the size.
            start += size & 0x7FFF
            size = int.from_bytes(block[position + 5 : start])
        if start + size > len(block):
            raise ValueError("a field is cut short")
        yield block[position : (position := start + size)], block[start:position]
    if block[position:].strip(b"\0"):
        raise ValueError("a field has no marker")


def _digest(block: bytes) -> bytes:
    return hashlib.md5(block, usedforsecurity=False).digest()


def edit(
    block: bytes, known: list[str], renames: Mapping[str, str | None], tags: Sequence[str]
) -> bytes:
    """Photoshop's resources with IPTC's keywords renamed or removed, and `tags` added.

    `known` are the photo's keywords. A digest that was current stays so, and any other as it is.
    """
    (record := Record()).add_resources(block)
    spans = {kind: (start, end) for kind, start, end in _resources(block)}
    if _IPTC_RESOURCE not in spans:
        return block
    start, end = spans[_IPTC_RESOURCE]
    fields = _edited(list(_fields(block[start:end])), record, known, renames, tags)
    if fields.rstrip(b"\0") == block[start:end].rstrip(b"\0"):
        return block
    if record.stored_digest in record.digests:
        first, last = spans[_DIGEST_RESOURCE]
        block = block[:first] + _digest(fields) + block[last:]
    resource = len(fields).to_bytes(4) + fields + bytes(len(fields) % 2)
    return block[: start - 4] + resource + block[end + (end - start) % 2 :]


def _edited(
    fields: list[tuple[bytes, bytes]],
    record: Record,
    known: list[str],
    renames: Mapping[str, str | None],
    tags: Sequence[str],
) -> bytes:
    items, present = list[bytes | str](), list[str]()  # Each a field as it was, or a new keyword.
    for whole, value in fields:
        names = []
        if whole[1:3] == _KEYWORD:
            copied, rest, codec = _find_copies([value.rstrip(b"\0")], known)
            names = copied + _decode(record, rest, codec, "", [])
        new = [_leaf(y) for x in names if (y := renames.get(collect.tag_key(x), x))]
        is_same = renames.keys().isdisjoint(map(collect.tag_key, names))
        items += [whole] if is_same else collect.lacking(present, new)
        present += new
    earlier = (n + 1 for n, x in enumerate(items) if isinstance(x, str) or x[1:3] <= _KEYWORD)
    place = max(earlier, default=0)
    items[place:place] = collect.lacking(present, map(_leaf, tags))
    # A block that names no character set gets one only if that respells nothing in it.
    values = [*record.values, *(x for key, xs in record.others.items() if key < 200 for x in xs)]
    text = b" ".join(values).decode(errors="surrogateescape")
    is_plain = text.isascii() and all(whole[1:3] != _CHARACTER_SET for whole, _ in fields)
    if is_plain and not all(x.isascii() for x in items if isinstance(x, str)):
        place = sum(whole[1:3] < _CHARACTER_SET for whole, _ in fields)
        version = b"" if place else _field(b"\x01\x00", b"\0\4")
        items.insert(place, version + _field(_CHARACTER_SET, _UTF8))
    codec = "cp1252" if texts.is_windows(text) and not record.is_utf8 else "utf-8"

    def encoded(tag: str) -> bytes:
        cut = tag.encode(codec, "replace")[:_LONGEST].decode(codec, "ignore")
        return _field(_KEYWORD, cut.encode(codec))

    return b"".join(encoded(x) if isinstance(x, str) else x for x in items)


def _field(number: bytes, value: bytes) -> bytes:
    return b"\x1c" + number + len(value).to_bytes(2) + value


def reconcile(
    record: Record, inside: list[str], elsewhere: Sequence[str], name: object, problems: list[str]
) -> list[str]:
    """An image file's keywords, from its IPTC `record` and those `inside` it in XMP.

    `elsewhere` are the image's other keywords, of which IPTC may hold garbled copies too.
    """
    if not record.values or (inside and record.stored_digest in record.digests):
        return inside
    copied, rest, codec = _find_copies(record.values, [*inside, *elsewhere])
    keys = set(map(collect.tag_key, copied))
    uncopied = [tag for tag in inside if collect.tag_key(_leaf(tag)) not in keys]
    is_newer = record.stored_digest not in _NO_DIGEST
    # With no digest, the guidelines take XMP alone. But nothing then says that it is the newer, and
    # some managers show IPTC, so its other keywords are kept unless they may be transliterations.
    lost = set(map(_leaf, uncopied))
    if not is_newer and len(rest) == len(lost) and not any(map(str.isascii, lost)):
        rest = []
    added = _decode(record, rest, codec, name, problems)
    if removed := collect.lacking(added + copied, uncopied) if is_newer else []:
        problems.append(
            f"The IPTC keywords of {name} were changed after those in its XMP, so these were "
            f"passed over: {', '.join(removed)}."
        )
    return [tag for tag in inside if tag not in removed] + copied + added


def _find_copies(values: list[bytes], tags: list[str]) -> tuple[list[str], list[bytes], str | None]:
    """The `tags` that `values` copy, the other values, and the code page if the copies show it."""
    names = tags + [name for tag in tags if "|" in tag for name in tag.split("|")]
    originals = {copy: name for name in reversed(names) for copy in _copies(name)}
    copied, rest, codecs = [], [], list(_CODECS[2:])
    for value in values:
        parts = [value] if value.strip() in originals else _joined_parts(value, originals)
        rest += [] if parts else [value]
        for part in (part.strip() for part in parts):
            copied.append(name := originals[part])
            if not part.isascii():
                codecs = [codec for codec in codecs if name.encode(codec, "replace") == part]
    for name in collect.lacking(copied, (name for name in names if not name.isascii())):
        if twin := next((value for value in rest if _resembles(value, name)), None):
            rest.remove(twin)
            copied.append(name)
    # One code page must stand out: "é" is the same byte in several.
    is_known = codecs and not {"latin-1", "cp1252"} & set(codecs)
    return copied, rest, codecs[0] if is_known else None


@functools.lru_cache(1 << 14)
def _copies(tag: str) -> frozenset[bytes]:
    """The bytes that a program may write for a keyword, whole and cut to the limit."""
    copies = {tag.encode(errors="replace")}
    if not tag.isascii():
        copies |= {tag.encode(codec, "replace") for codec in _CODECS}
        copies |= {unicodedata.normalize("NFD", tag).encode(errors="replace")}
        if _is_latin(tag):
            copies.add(tag.encode("ascii", "ignore"))
    cut = {copy[:_LONGEST] for copy in copies}
    cut.add(tag.encode(errors="replace")[:_LONGEST].decode(errors="ignore").encode())
    return frozenset(copy.strip() for copy in copies | cut) - {b""}


def _joined_parts(value: bytes, originals: dict[bytes, str]) -> list[bytes]:
    """The known keywords that `value` consists of, or none if it holds anything else."""
    pieces, parts, start = re.split(rb"([,;\s]+)", value.strip(b",; ")), list[bytes](), 0
    while start < len(pieces):
        ends = range(min(len(pieces), start + _LONGEST), start, -1)
        end = next((end for end in ends if b"".join(pieces[start:end]) in originals), None)
        if end is None:
            if len(value) != _LONGEST:
                return []
            cut = b"".join(pieces[start:])
            whole = next((copy for copy in originals if copy.startswith(cut)), None)
            return [*parts, whole] if whole else []
        parts.append(b"".join(pieces[start:end]))
        start = end + 1
    return parts


def _resembles(value: bytes, tag: str) -> bool:
    """Whether `value` is `tag` with its accents dropped, or garbled in a way not foreseen."""
    text = texts.legible(raw := value.decode(errors="surrogateescape"))
    is_garbled = texts.is_windows(raw) or re.search("[?\ufffd\xc0-\xff]", text)
    if is_garbled and _letters(text) == _letters(tag):
        return True
    plain, found = (_letters(unicodedata.normalize("NFD", each)) for each in (tag, text))
    # Some letters become two, as in "Strasse" and "Mueller".
    longest = sum(map(str.isalnum, tag)) + len(re.findall("[äöüåæøœßþ]", tag.lower()))
    remaining = iter(found)
    is_within = len(found) <= longest and all(letter in remaining for letter in plain)
    return _is_latin(tag) and bool(plain) and is_within


def _is_latin(tag: str) -> bool:
    return max(unicodedata.normalize("NFD", tag)) < "\u0370"


def _leaf(tag: str) -> str:
    return tag.rpartition("|")[2]


def _letters(text: str) -> list[str]:
    return [letter.lower() for letter in text if letter.isascii() and letter.isalnum()]


def _decode(
    record: Record, values: list[bytes], codec: str | None, name: object, problems: list[str]
) -> list[str]:
    """Keywords in UTF-8, or else in `codec` or Windows-1252. Another code page is a problem."""
    tags = []
    for value in values:
        if value.strip(b"? "):  # "???" was in a script that the code page lacks.
            is_cut = record.is_utf8 and len(value) == _LONGEST  # Perhaps within a character.
            tag = value.decode(errors="ignore" if is_cut else "surrogateescape")
            with contextlib.suppress(UnicodeError):
                tag = value.decode(codec) if codec and texts.is_windows(tag) else tag
            tags.append(tag)
    if any(texts.is_foreign(tag) or _is_all_accents(tag) for tag in tags):
        problems.append(
            f"Some IPTC keywords of {name} are in neither UTF-8 nor Windows-1252, and were passed "
            "over; have your photo manager write them again, as XMP."
        )
        tags = [tag for tag in tags if not texts.is_windows(tag)]
    if len(record.values) == 1:  # An export that joined them.
        tags = [part for tag in tags for part in _JOINED.split(tag)]
    return list(map(texts.legible, tags))


def _is_all_accents(tag: str) -> bool:
    return texts.is_windows(tag) and len(tag) > 1 and not any(map(str.isascii, tag))
