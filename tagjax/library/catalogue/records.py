"""What a catalogue holds, as typed records. Their fields' names are part of its format."""

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from tagjax.io import layouts

METHOD, BACKBONE = "blend", "dinov2_small"  # The defaults.
STARTER = "starter"  # For --vocabulary.
Pair: TypeAlias = tuple[int, str]  # An image's id and a tag's key.
# Who chose a tag that tagjax wrote: a person who saw it, one who accepted it unseen, or nobody. Or
# else the image had it already, in another file or by another name; or it was taken off.
Origin: TypeAlias = Literal["person", "bulk", "unattended", "copied", "removed"]
CHOSEN = ("person", "bulk", "unattended")
ChangeState: TypeAlias = Literal["planned", "done", "undoing", "undone", "set aside"]
RunState: TypeAlias = Literal["running", "partial", "finished"]


class Said(NamedTuple):
    """The keywords of one of a photo's files: all of them, and those of XMP's three main lists."""

    every: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    hierarchy: tuple[str, ...] = ()
    tags_list: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()  # The image's, which a sidecar lacks though its writer saw them.


class Deletion(NamedTuple):
    """A keyword that was taken off a photo. It stays off, even if another of its files has it."""

    tag: str
    by: str  # The file or the change that did it, and with which it ends. With none it lasts.
    time: float


class Memory(NamedTuple):
    """What a photo's files said when they were last read, and what has happened to them."""

    files: Mapping[str, Said] = {}  # By their `merging.ending`.
    deleted: tuple[Deletion, ...] = ()
    owed: tuple[str, ...] = ()  # To its sidecars: lost in a move, or added inside the image.
    changes: Mapping[str, str] = {}  # The states of tagjax's own, by their ids.
    lifted: tuple[tuple[Deletion, str], ...] = ()  # Each holds again if that change is undone.


class Image(msgspec.Struct, gc=False):
    """An image, as its files were when they were last read."""

    id: int  # It never changes, whatever becomes of the name.
    name: str  # Where it is, or was last seen.
    digest: str = ""  # Of its encoded pixels, if the file has ever been read.
    stamp: str = ""  # Its file's number, size and times; see `cache.stamp`.
    is_present: bool = True
    fingerprint: bytes = b""  # Its `Fingerprint`, joined, if the file can be read.
    files_stamp: str = ""  # Of all the files that hold its tags.
    tags: tuple[str, ...] = ()
    camera: dict[str, Any] = {}  # `context.camera_fields`.
    problems: tuple[str, ...] = ()  # What was skipped or salvaged in reading its tags.
    captions: tuple[str, ...] = ()  # Its text files that hold no tags.
    memory: Memory = Memory()
    folder: str = ""  # The number of its folder on the disk.


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """One action of the owner's. docs/reference.md says what each kind means."""

    id: str  # A step that is sent twice counts once.
    kind: str
    images: tuple[int, ...] = ()
    tags: tuple[str, ...] = ()  # For a step about pairs, one for each image.
    refs: tuple[str, ...] = ()  # The steps taken back.
    time: float = 0.0  # Steps hold in this order. The catalogue fills it in.


def new_step(kind: str, pairs: Iterable[tuple[int, str]] = ()) -> Step:
    """A command's step about some (image, tag) pairs."""
    listed = list(pairs)
    return Step(uuid.uuid4().hex, kind, tuple(x[0] for x in listed), tuple(x[1] for x in listed))


class Run(NamedTuple):
    """A command that writes: "running" until it ends, and "partial" if it skipped a file."""

    id: str
    time: float
    state: RunState
    command: str = "apply"  # Or "rename", or "remove".


class Added(NamedTuple):
    """A tag that a change gave to an image, or with the origin "removed" took off it."""

    image: int
    tag: str
    origin: Origin


class Change(msgspec.Struct, frozen=True):
    """One file's edit, with all that it takes to revert it."""

    id: str
    run: str
    kind: str  # "xmp", "txt", "jpeg", or a kind of table.
    name: str  # A photo's file's path from the library's folder, or a table's absolute path.
    image: int | None  # A photo's file's,
    image_name: str  # and what that was called at the time.
    before: bytes | None  # As `places.packed` gives it. None if the file is new.
    after: str  # SHA-256.
    state: ChangeState = "planned"
    added: tuple[Added, ...] = ()


class Written(NamedTuple):
    """A tag of a change that has not been undone."""

    image: int
    tag: str
    origin: Origin
    change: str
    state: ChangeState
    table: str  # The path of the file, if that is a table.
    is_finished: bool  # Whether its run wrote every file.


class Suggestion(NamedTuple):
    """A tag that an image may lack, or for a doubtful tag one that it has."""

    image: int
    tag: str
    confidence: float  # That the tag fits.


class Seen(NamedTuple):
    """An image as it was when its suggestions were last brought up to date."""

    name: str
    digest: str
    tags: int  # A checksum of those that a person gave it.
    inputs: int  # A checksum of all that its suggestions depend on.


class Settings(msgspec.Struct, frozen=True, omit_defaults=True):
    """The flags that a library remembers, by their names. Paths are absolute."""

    method: str = ""
    backbone: str = ""
    weights: str = ""
    features: str = ""
    ignore_tags: tuple[str, ...] = ()
    new_tags: tuple[str, ...] = ()
    vocabulary: str = ""  # "starter", "none" or a file.
    places: bool = False
    propensity: float | None = None
    model: str = ""
    learn_from: str = ""
    tag_separator: str = ""
    image_column: str = ""
    tags_column: str = ""
    image_root: str = ""
    first_backbone: str = (
        ""  # No flag: the default when the catalogue was started, if not BACKBONE.
    )

    @property
    def layout(self) -> layouts.Layout:
        """How the source is read."""
        return layouts.Layout(*(getattr(self, name) or None for name in layouts.Layout._fields))

    @property
    def network(self) -> str | None:
        """The backbone, which is unknown for features that come from a file without one."""
        return self.backbone or (None if self.features else self.first_backbone or BACKBONE)

    @property
    def vocabulary_file(self) -> Path | None:
        """The file that --vocabulary names, if it does."""
        return None if self.vocabulary in ("", STARTER, "none") else Path(self.vocabulary)

    @property
    def weights_folder(self) -> Path | None:
        """What stands in for the backbone's download."""
        return Path(self.weights) if self.weights else None

    def updated(self, given: dict[str, Any]) -> "Settings":
        """These settings with the flags that were `given`, less those that they make obsolete."""
        rivals: dict[str, tuple[str, ...]] = {
            "backbone": ("weights", "features"),
            "features": ("weights", "backbone", "learn_from") if not self.features else (),
            "model": ("method", "backbone", "weights", "features", "new_tags", "learn_from"),
            "learn_from": ("model", "features"),
        }
        if self.vocabulary == STARTER:  # It may have come unasked, and needs SigLIP and blend.
            rivals = {x: (*y, "vocabulary") for x, y in (rivals | {"method": ()}).items()}
        rivals["model"] += ("vocabulary",)
        changed = (x for x in rivals if given.get(x) and given[x] != getattr(self, x))
        obsolete = {rival: getattr(Settings(), rival) for x in changed for rival in rivals[x]}
        return msgspec.structs.replace(self, **obsolete | given)


class Limits(msgspec.Struct, frozen=True):
    """The flags --top and --min_confidence."""

    top: int | None = None
    min_confidence: float | None = None


class Outcome(msgspec.Struct, frozen=True):
    """What the last `suggest` found, besides its suggestions."""

    inputs: str = ""  # A digest of all that it read.
    revision: tuple[int, int] = (0, 0)  # The catalogue's, when it read it.
    limits: Limits = Limits()
    model: str = ""  # The name of the library's own model, if it used that.
    settings: Settings = Settings()  # With the backbone that another model called for, if any.
    notes: tuple[str, ...] = ()  # Its warnings.
    completeness: float | None = None  # The share of the tags that fit which are given.
    proposed: tuple[str, ...] = ()  # Of the starter vocabulary, the most needed first.
    waiting: int = 0  # The images that are still to be embedded.


class Facts(msgspec.Struct, frozen=True):
    """What a catalogue says of itself and its library."""

    source: str = ""  # An absolute path, or a benchmark's name.
    is_folder: bool = False
    home: str = ""  # Where the catalogue was last opened.
    is_started: bool = False  # Whether it has been scanned, and has inherited from its relatives.
    key: str = ""  # Names its cached model, its page's port, and that page's storage.
    settings: Settings = Settings()
    outcome: Outcome = Outcome()
    exports: str = ""  # The last --out.
    imports: tuple[str, ...] = ()  # A mark of each DIR or catalogue that it has taken in.
    arrival: tuple[int, float] = (
        0,
        0.0,
    )  # The latest import's first id, and its last image's time.
    edition: int = 0  # Rises with any change to the files or the steps, but for one more step.


class History(NamedTuple):
    """What another catalogue, or an earlier release's DIR, hands on. Its ids are its own."""

    images: list[Image]
    steps: list[Step]
    runs: list[Run]
    changes: list[Change]
    settings: Settings
    listed: list[tuple[str, int, float]]  # A name in an export, its image, and the time.
    suggestions: list[Suggestion]
