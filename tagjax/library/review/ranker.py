"""Ranking each tag's images for the page, on a thread of its own."""

import threading
import warnings
from typing import NamedTuple

import numpy as np

from tagjax.api import answers as learning
from tagjax.api.model import Model
from tagjax.io import collect
from tagjax.library.catalogue.records import Suggestion
from tagjax.library.learning import features, models
from tagjax.library.learning.supervision import Supervision
from tagjax.library.review.photos import Photos

_QUESTIONS = 48  # A few screenfuls, as some may be skipped or closed.
# A ranking keeps the images down to this confidence, and at least so many.
_FLOOR, _MIN_KEPT = 0.05, 240


class Ranking(NamedTuple):
    """The ids of one tag's likeliest images, best first, whether they are open or not."""

    ids: np.ndarray = np.zeros(0, int)
    confidences: np.ndarray = np.zeros(0)
    questions: np.ndarray | None = None  # The ids that `ask` chose, once it has been called.


class _Learner:
    """A model of some photos that follows their tags and answers. It is for one thread."""

    def __init__(self, photos: Photos, known: Supervision):
        self.photos, self.known, self.given = photos, known, _given(known)
        self.fitted = models.kept(photos.library, photos.embedded, known)  # Without the answers.
        learning.tag_confidences(self.fitted.model, 0)  # Once, for each model made from this.
        self.model: Model = self.fitted.model
        self.columns = {collect.tag_key(x): column for column, x in enumerate(known.vocabulary)}
        self.taught: dict[int, dict[int, bool]] = {}

    def doubts(self) -> list[Suggestion]:
        """The given tags that probably do not fit."""
        found = zip(*learning.doubtful(self.fitted.model), strict=True)
        return [Suggestion(self.fitted.ids[x], self.model.vocabulary[y], z) for x, y, z in found]

    def serves(self, photos: Photos, known: Supervision) -> bool:
        """Whether only the answers and the tags that no person gave have changed."""
        is_same = known.given is self.known.given or _given(known) == self.given
        return is_same and photos.embedded is self.photos.embedded

    def learn(self, known: Supervision) -> list[str]:
        """Makes the model know just these answers. Returns the tags whose rankings are stale."""
        keys = [collect.tag_key(name) for name in known.vocabulary]
        new = {x: y for x, y in zip(keys, known.vocabulary, strict=True) if x not in self.columns}
        if names := list(new.values()):
            settings = self.photos.embedded.settings
            words = features.words(names, settings.method, settings)
            wider = learning.add_tags(self.fitted.model, names, words)
            self.fitted = self.fitted._replace(model=wider)
            self.model = learning.add_tags(self.model, names, words)
            self.columns = {key: column for column, key in enumerate([*self.columns, *new])}

        # An answer replaces only its own column, so the others need not be compared.
        same = self.known.answers if self.taught and known.given is self.known.given else None
        tags = (x for x in range(len(keys)) if not same or known.answers.get(x) is not same.get(x))
        now = {self.columns[keys[tag]]: known.taught(tag) for tag in tags}
        was = {x: self.taught.get(x, {}) for x in now if now[x] != self.taught.get(x, {})}
        stale = known.columns.keys() - self.known.columns.keys()
        self.known, self.taught = known, self.taught | now
        if any(was[x].keys() - now[x].keys() for x in was):  # Some were withdrawn.
            self.model = self.fitted.teach(self.fitted.model, self.taught)
        else:
            added = {x: dict(now[x].items() - was[x].items()) for x in was}
            self.model = self.fitted.teach(self.model, added)
        return [key for key, column in self.columns.items() if key in stale or column in was]

    def rank(self, key: str, with_questions: bool) -> Ranking:
        """One tag's ranking."""
        if key not in self.columns or key not in self.known.columns:
            return Ranking(questions=np.zeros(0, int))
        column, questions = self.columns[key], None
        confidences = self.fitted.confidences(
            self.model, column, self.known, self.known.columns[key]
        )
        kept = max(np.count_nonzero(confidences >= _FLOOR), (confidences == 1).sum() + _MIN_KEPT)
        best = np.argsort(-confidences, kind="stable")[:kept]
        if with_questions:
            rows = np.flatnonzero(self.known.is_open(self.known.columns[key]))
            ids = np.full(self.model.tags.shape[0], -1)  # For each of the model's rows.
            ids[self.fitted.rows[rows]] = self.photos.ids[rows]
            asked, _ = learning.ask_among(self.model, _QUESTIONS, np.array([column]), ids >= 0)
            questions = ids[asked]
        return Ranking(self.photos.ids[best], confidences[best], questions)


def _given(known: Supervision) -> dict[str, bytes]:
    """The rows of each tag that a person gave, whatever its column."""
    by_tag = known.given.tocsc()
    rows = np.split(by_tag.indices.astype(np.int64), by_tag.indptr[1:-1])
    return {x: y.tobytes() for x, y in zip(known.vocabulary, rows, strict=False) if len(y)}


class Ranker:
    """Keeps a model in step with the answers. Readers get the latest rankings, and never wait.

    Attributes:
        rankings: By tag key.
        doubts: The doubtful tags, once a model has been fitted.
        version: Rises whenever those or the status change.
        status: "fitting", "ranking" or "ready".
        problem: Why the model could not be fitted or updated, if so.
    """

    def __init__(self) -> None:
        self.rankings: dict[str, Ranking] = {}
        self.doubts: list[Suggestion] | None = None
        self.version, self.status, self.problem = 0, "ready", ""
        self._changed, self._is_stopped = threading.Condition(), False
        self._wanted: tuple[Photos, Supervision] | None = None
        self._learnt: tuple[Photos, Supervision] | None = None
        self._stale: set[str] = set()  # Tags to rank again.
        self._asked: list[str] = []  # Tags that a page is showing, and that need questions.
        self._learner: _Learner | None = None
        self._thread = threading.Thread(target=self._run, name="ranker", daemon=True)
        self._thread.start()

    def follow(self, photos: Photos, known: Supervision) -> None:
        """Starts to learn from these, in place of whatever was given before."""
        with self._changed:
            self._wanted = photos, known
            self.status = "ranking" if self.status == "ready" else self.status
            self._changed.notify_all()

    def catch_up(self, key: str, patience: float) -> bool:
        """Whether a tag's ranking knows all the answers and has questions.

        If not, the tag goes to the front of the queue, and gets `patience` seconds.
        """

        def is_current() -> bool:
            has_questions = self.rankings.get(key, Ranking()).questions is not None
            is_ranked = not self._learner or (has_questions and key not in self._stale)
            return self._learnt is self._wanted and is_ranked

        with self._changed:
            if not is_current():
                self._asked = [*(x for x in self._asked if x != key), key]
                self._changed.notify_all()
                self._changed.wait_for(is_current, 0 if self.status == "fitting" else patience)
            return is_current()

    def stop(self) -> None:
        """Ends the thread, after the call that it is in."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        self._thread.join()

    def _has_work(self) -> bool:
        return self._wanted is not self._learnt or bool(self._stale or self._asked)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopped or self._has_work())
                if self._is_stopped:
                    return
                wanted, asked = self._wanted, self._asked[-1:]
            stale, ranked = list[str](), dict[str, Ranking]()
            try:
                if wanted and wanted is not self._learnt:
                    stale, self.problem = self._learn(*wanted), ""
                elif self._learner:
                    key = (asked or [next(iter(self._stale))])[0]
                    ranked[key] = self._learner.rank(key, bool(asked))
            except Exception as error:  # The answers are safe, and the next one tries again.
                self._learner, self.problem = None, f"Learning has stopped: {error}"
                warnings.warn(self.problem, stacklevel=1)
            with self._changed:
                self._learnt, self.rankings = wanted, self.rankings | ranked
                self._stale = (self._stale | {*stale}) - ranked.keys() if self._learner else set()
                self._asked = [
                    x for x in self._asked if self._learner and not (ranked and [x] == asked)
                ]
                self.status = "ranking" if self._has_work() else "ready"
                self.version += 1
                self._changed.notify_all()

    def _learn(self, photos: Photos, known: Supervision) -> list[str]:
        if not known.vocabulary:
            self._learner = None
            return []
        if self._learner and self._learner.serves(photos, known):
            return self._learner.learn(known)
        self.status, self.version = "fitting", self.version + 1
        self._learner = None  # Frees the last model first.
        self._learner = learner = _Learner(photos, known)
        self.doubts = learner.doubts()
        learner.learn(known)
        return list(learner.columns)
