"""The answers, and how `suggest`, `apply`, `undo`, `fit` and `evaluate` use them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

import tagjax
from tagjax.library.catalogue import opening
from tagjax.library.catalogue.records import new_step
from tagjax.library.learning import evaluation
from tests.commands import (  # noqa: F401
    clusters,
    command,
    in_tmp_path,
    read_csv,
    status_of,
    suggested,
    write_table,
)
from tests.libraries import fill, snapshot, tags_of
from tests.library.owner import answer, answers, apply, store, undo
from tests.library.served import name_of, write_library


def test_a_step_sent_twice_and_many_writers_do_no_harm(photos):
    fill(photos, {f"{i}\udcff.jpg": bytes([i]) for i in range(8)})
    steps = [new_step("yes", [(i + 1, "sea")]) for i in range(8)]

    def add(step):
        with opening.opened(photos) as library:
            library.catalogue.add_steps([step])
            return len(library.catalogue.steps())

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(add, steps * 2)) == 8
    assert answers(photos, "yes") == {(f"{i}\udcff.jpg", "sea") for i in range(8)}


def test_merges_form_no_cycle_and_a_bulk_accept_overrules_no_answer(photos):
    fill(photos, {"x.jpg": b""})
    for tags in ("ab", "bc", "ca"):
        answer(photos, "merge", (), *tags)
    answer(photos, "no", ["x.jpg"], "A")
    answer(photos, "bulk", ["x.jpg"], "b")
    assert answers(photos) == {("x.jpg", "c"): "no"}


def test_apply_adds_what_was_accepted_and_the_rest_only_when_told_to(photos):
    before = snapshot(fill(photos, {"a.jpg": b""}))
    store(photos, [("a.jpg", *x) for x in {"sure": 0.95, "wrong": 0.92, "unsure": 0.4}.items()])
    step = answer(photos, "yes", ["a.jpg"], "mistake")
    with opening.opened(photos) as library:
        library.catalogue.add_steps([replace(new_step("take_back"), refs=(step.id,))])
    said = command("apply", photos).out
    assert "No accepted tag" in said and "3 suggestions" in said and snapshot(photos) == before
    answer(photos, "no", ["a.jpg"], "wrong")
    answer(photos, "yes", ["a.jpg"], "mine")
    for flags, tags in [
        ((), {"mine"}),
        (["--min_confidence=0.9"], {"mine", "sure"}),
        (["--all"], {"mine", "sure", "unsure"}),
    ]:
        command("apply", photos, *flags)
        assert tags_of(photos)["a.jpg"] == tags
    assert status_of(photos)["written"] == {"person": 1, "bulk": 0, "unattended": 2}


def test_an_unattended_apply_heeds_merges_ignored_tags_and_finished_images(suggest, photos):
    out = suggest({"a.jpg": b"1", "b.jpg": b"2"}, {"a.jpg": ["ocan", "2019"], "b.jpg": ["sky"]})
    answer(out, "merge", (), "ocan", "ocean")
    answer(out, "ignore", (), "2019")
    answer(out, "finish", ["b.jpg"])
    apply(out)
    assert tags_of(photos) == {"a.jpg": {"ocean"}, "b.jpg": set()}


@pytest.mark.parametrize("to", ["xmp", "txt", "csv"])
def test_undone_bulk_tags_are_not_applied_again(suggest, photos, to):
    out = suggest({"a.jpg": b"", "a.nef": b"", "b.png": b""}, {"b.png": ["unanswered"]})
    answer(out, "yes", ["a.jpg"], "first")
    apply(out, least=None, to=to)
    answer(out, "bulk", ["a.jpg", "b.png"], "sea", "sky")
    assert apply(out, least=None, to=to).lines[0].startswith("Added") and undo(out)
    assert "No file was changed" in apply(out, least=None, to=to).lines[0]
    assert answers(out) == {("a.jpg", "first"): "yes"}


def test_a_tag_removed_by_hand_stays_out_until_it_is_accepted_again(suggest, photos):
    out = suggest({"a.jpg": b""}, {"a.jpg": ["sea"]})
    for _ in range(2):
        apply(out, to="txt")
        assert tags_of(photos)["a.jpg"] == {"sea"}
        (photos / "a.txt").unlink()
        assert apply(out).lines == ["No file was changed."]
        answer(out, "yes", ["a.jpg"], "sea")


def test_a_sidecar_that_was_only_away_costs_no_answer(suggest, photos):
    answer(suggest({"a.jpg": b""}, {}), "yes", ["a.jpg"], "sea")
    apply(photos)
    (photos / "a.jpg.xmp").rename("away")
    assert answers(photos, "removed")
    Path("away").rename(photos / "a.jpg.xmp")
    assert answers(photos) == {("a.jpg", "sea"): "yes"}


def test_rejecting_an_applied_tag_warns(suggest, photos):
    files = {"a.jpg": b"", "r.csv": "image,tag,decision\na.jpg,sea,reject"}
    apply(out := suggest(files, {"a.jpg": ["sea"]}))
    (problem,) = apply(out, photos / "r.csv").problems
    assert "a.jpg already has the rejected tag 'sea', and keeps it" in problem
    assert answers(out) == {("a.jpg", "sea"): "no"}


def test_every_command_learns_from_answers_and_none_from_unseen_tags(photos, monkeypatch):
    tagged, features = clusters()
    fill(photos, {name: name for name in tagged})
    fill(photos, {name[:-3] + "txt": ", ".join(tags) for name, tags in tagged.items() if tags})
    names = sorted(tagged)
    write_table(Path("t"), {}, features[[int(name[:-4]) for name in names]])
    store(photos, [("118.jpg", "a0", 1), ("119.jpg", "a0", 1)])
    apply(photos)
    answer(photos, "yes", ["114.jpg", "119.jpg"], "a0", "a0")
    answer(photos, "no", ["115.jpg"], "a0")
    answer(photos, "merge", (), "b0", "a0")
    answer(photos, "ignore", (), "c5")
    rows = [names.index(f"{row}.jpg") for row in (114, 115, 118, 119)]

    command("fit", photos, "--model=m", "--features=t.npy")
    model = tagjax.load("m")
    assert not {"b0", "c5"} & set(model.vocabulary) and not model.tags[rows].nnz
    scores = tagjax.score(model, rows=rows)[:, model.vocabulary.index("a0")]
    assert scores[[0, 1, 3]].tolist() == [1, 0, 1] and scores[2] < 0.5

    def report(_, features, tags, vocabulary, absent, **__):
        return [x[rows].toarray()[:, vocabulary.index("a0")].tolist() for x in (tags, absent)]

    monkeypatch.setattr(evaluation, "report", report)
    truth = command("evaluate", photos, "--features=t.npy", "--method=jec").out
    assert truth == "[[1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 0.0]]\n"


def test_suggest_learns_from_every_answer_and_the_queue_gets_shorter(tmp_path):
    write_library(tmp_path)
    out, suggest = Path("o"), ("suggest", "photos", "--out=o", "--features=f.npy")
    command(*suggest)
    before = {(image, tag): float(value) for image, tag, value in read_csv(out / "suggestions.csv")}
    refused = [f"{name_of(row)},ocean,reject" for row in range(96, 168, 6)]
    accepted = [f"{name_of(row)},Places|Paris,accept" for row in range(97, 168, 6)]
    rows = ["image,tag,decision", *refused, *accepted]
    Path("r.csv").write_text("\n".join(rows))
    assert "Added 12 tags" in command("apply", out, "--accepted=r.csv").out
    answer(out, "finish", ["200.png"])
    answer(out, "ignore", (), "more 3")
    answer(out, "merge", (), "more 2", "People|Paris")
    shutil.rmtree(out)  # A new DIR forgets nothing.
    command("suggest", "photos", "--out=o")
    after = {(image, tag): float(value) for image, tag, value in read_csv(out / "suggestions.csv")}
    assert len(after) < len(before) - 24
    assert after.get(("174.png", "ocean"), 0) < before["174.png", "ocean"] - 0.2
    assert after["175.png", "Places|Paris"] > 0.9
    assert "200.png" in dict(before.keys()) and "200.png" not in suggested(out)
    assert not {"more 2", "more 3"} & {tag for _, tag in after}
