"""Whatever the owner and the commands do in turn, the tags are those of a plain set."""

import random

import pytest

from tagjax.library.catalogue import opening
from tagjax.library.writing import upkeep
from tagjax.library.writing.formats import jpeg_edits, keyword_lists, xmp_edits
from tests.io.photos.test_iptc import image
from tests.libraries import fill, snapshot
from tests.library.owner import answer, apply, shown, undo

TAGS = ["ant", "bee", "cat", "dog", "eel"]


def by_hand(path, tag, is_added):
    """Edits one file as a manager would. False if that changes nothing."""
    data, setting = path.read_bytes(), keyword_lists.Setting()
    renames, tags = ({}, [tag]) if is_added else ({tag: None}, [])
    if path.suffix == ".jpg":
        path.write_bytes(jpeg_edits.edit(data, path, renames, tags, setting))
    else:
        path.write_bytes(keyword_lists.add(xmp_edits.rename(data, path, renames), path, tags)[0])
    return path.read_bytes() != data


@pytest.mark.parametrize("seed", [11, 14, 116])
def test_no_order_of_edits_loses_or_revives_a_tag(photos, seed):
    chance, tags = random.Random(seed), {"ant", "bee"}
    fill(photos, {"a.jpg": image(sorted(tags), [b"ant", b"bee"], "current")})
    done = []  # The files and the tags before each command since the last edit by hand.
    for _ in range(25):
        assert shown(photos) == {"a.jpg": tags}
        step = chance.choice(["add", "delete", "apply", "sync", "rename", "remove", "undo", "move"])
        tag, to = chance.choice(TAGS), chance.choice([None, "embedded"])
        before, old = (snapshot(photos), tags), chance.choice(sorted(tags) or [None])
        if step in ("add", "delete"):
            if by_hand(photos / chance.choice(sorted(before[0])), tag, step == "add"):
                done, tags = [], tags | {tag} if step == "add" else tags - {tag}
        elif step == "move":
            for path in list(photos.iterdir()):
                path.rename(photos / path.name.replace("a", "b", 1))
            shown(photos)
            for path in list(photos.iterdir()):
                path.rename(photos / path.name.replace("b", "a", 1))
        elif step == "undo" and done:
            undo(photos)
            files, tags = done.pop()
            assert snapshot(photos) == files
        elif step in ("apply", "sync"):
            answer(photos, "yes", ["a.jpg"], tag)
            report, tags = apply(photos, to=to, sync=step == "sync"), tags | {tag}
            answer(photos, "open", ["a.jpg"], tag)
            done += [before] * ("No file" not in report.lines[0])
        elif step != "undo" and old not in (None, tag):
            with opening.opened(photos) as library:
                if step == "rename":
                    upkeep.rename(library, {old: tag}, to=to)
                else:
                    upkeep.remove(library, [(library.images[0].id, old)], to=to)
            done, tags = [*done, before], tags - {old} | ({tag} if step == "rename" else set())
