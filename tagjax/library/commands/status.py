"""Say what is tagged, answered and waiting.

Also what has changed on disk since the last suggest or review, the remembered
flags, and where the catalogue is.
"""

import argparse
import collections
import datetime
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from tagjax.io.photos import passed_over
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import CHOSEN
from tagjax.library.commands import flags, output
from tagjax.reports.wording import counted

_OUT_OF_STEP = {
    "lost": "{} of {}, moved without a sidecar; `apply` restores what it had",
    "behind": "{} added inside {}, and not in the sidecar; `apply` adds what it lacks",
    "stale": "{} deleted from {}, and still in a sidecar; `apply --sync` brings it into line",
}


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")


def run(arguments: argparse.Namespace) -> None:
    with flags.library(arguments, only_reads=True) as library:
        status = _status(library)
    if arguments.json:
        return output.json_lines([status])
    for title, text in _lines(status):
        print(f"{title:<11}{text}")


def _status(library: Library) -> dict[str, Any]:
    catalogue, scope = library.catalogue, library.in_scope
    facts, runs = catalogue.facts(), catalogue.runs()
    tags = [pair for pair in library.in_source if pair[0] in scope]
    answers = [x.kind for pair, x in library.state.answers.items() if pair[0] in scope]
    origins: list[str] = [x.origin for x in library.written.values() if x.image in scope]
    last = runs and datetime.datetime.fromtimestamp(runs[0].time).isoformat(" ", "minutes")
    return {
        "source": str(library.given_source),
        "library": str(library.source),
        "catalogue": catalogue.path and str(catalogue.path),
        "images": len(scope),
        "tagged": len({image for image, _ in tags}),
        "vocabulary": len({key for _, key in tags}),
        "tags": len(tags),
        "completeness": facts.outcome.completeness,
        "written": {x: origins.count(x) for x in CHOSEN},
        "answers": {x: answers.count(x) for x in ("yes", "no", "bulk", "removed")},
        "accepted": len(library.accepted(library.in_files)),
        "suggestions": len(library.unanswered(library.in_files)),
        "doubtful": len(library.doubtful()),
        "changed": _changed(library) if facts.outcome.inputs else None,
        "out_of_step": {
            kind: {scope[image].name: tags for image, tags in found.items()}
            for kind, found in library.out_of_step()._asdict().items()
        },
        "applies": len(runs),
        "last_apply": last or None,
        "last_command": runs[0].command if runs else None,
        "settings": msgspec.to_builtins(msgspec.structs.replace(facts.settings, first_backbone="")),
    }


def _changed(library: Library) -> dict[str, int]:
    """The number of images with each kind of change since the suggestions were made."""
    seen, tags = library.catalogue.seen(), library.tag_checksums()
    counts = collections.Counter(dict.fromkeys(("new", "moved", "edited", "retagged"), 0))
    for image in library.in_scope.values():
        if not (then := seen.get(image.id)):
            counts["new"] += 1
            continue
        counts["moved"] += then.name != image.name
        counts["edited"] += then.digest != image.digest
        counts["retagged"] += then.tags != tags[image.id]
    missing = sum(x not in tags and seen[x].name.startswith(library.scope) for x in seen)
    return {**counts, "missing": missing}


def _lines(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    source, library, changed = status["source"], status["library"], status["changed"]
    yield "Library", source if source == library else f"{source}, a part of {library}"
    tags = f"{counted(status['tags'], 'use')} of {counted(status['vocabulary'], 'tag')}"
    yield "Images", f"{status['images']:,}, of which {status['tagged']:,} are tagged: {tags}"
    if status["completeness"] is not None:
        yield (
            "Complete",
            f"About {status['completeness']:.0%} of the tags that fit seem to be given",
        )
    names = {"bulk": "accepted in bulk", "removed": "deleted from a file", "person": "seen by you"}
    yield "Answers", _listed(status["answers"], names)
    last = f"{status['last_command']} of {status['last_apply']}"
    undo = status["applies"] and f"; `undo` takes back the {last}"
    yield "Written", _listed(status["written"], names) + (undo or "")
    waiting = {x: status[x] for x in ("accepted", "suggestions", "doubtful")}
    names = {"accepted": "accepted, to apply", "suggestions": "suggested, to review"}
    yield "Waiting", _listed(waiting, names, "; ")
    for kind, found in status["out_of_step"].items():
        if found:
            tags = counted(sum(map(len, found.values())), "tag")
            yield kind.title(), _OUT_OF_STEP[kind].format(tags, passed_over.listed(list(found)))
    if changed is None:
        yield "Changed", f"Nothing has been learnt yet: {output.command('review', source)}"
    else:
        yield "Changed", f"{_listed(changed, {})} since the last suggest or review"
    given = (
        f"--{x}={','.join(y) if isinstance(y, tuple) else y}" for x, y in status["settings"].items()
    )
    yield "Flags", output.command(*given).removeprefix("tagjax").strip() or "The defaults"
    yield "Catalogue", status["catalogue"] or "None yet"


def _listed(counts: Mapping[str, int], names: Mapping[str, str], joint: str = ", ") -> str:
    return joint.join(f"{n:,} {names.get(x, x)}" for x, n in counts.items() if n) or "None"
