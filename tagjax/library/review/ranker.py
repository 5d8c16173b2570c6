"""Ranking each tag's images for the served page, on a thread of its own."""

import threading
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tagjax.api import answers as learning
from tagjax.api.model import Model
from tagjax.io import collect
from tagjax.library.catalogue.records import Settings
from tagjax.library.learning import features
from tagjax.library.learning.models import Fitted
from tagjax.library.learning.supervision import Supervision

_QUESTIONS = 48  # A few screenfuls, as some may be skipped or closed.
# A ranking keeps the images down to this confidence, and at least so many.
_FLOOR, _MIN_KEPT = 0.05, 240


class Ranking(NamedTuple):
    """The likeliest images of one tag, best first, whether they are open or not."""

    rows: np.ndarray = np.zeros(0, int)
    confidences: np.ndarray = np.zeros(0)
    questions: np.ndarray | None = None  # The rows that `ask` chose, once it has been called.


class Ranker:
    """Keeps a model in step with the answers. Readers get the latest rankings, and never wait.

    Attributes:
        rankings: By tag key. Until the model is fitted, they are those that it was given.
        version: Rises whenever the rankings or the status change.
        status: "fitting", "ranking" or "ready".
        problem: Why the model could not be fitted or updated, if so.
    """

    def __init__(
        self,
        fit: Callable[[Supervision], Fitted] | None,
        settings: Settings,
        rankings: dict[str, Ranking],
    ):
        """`fit` gives the library's model. Without it, `rankings` stay as they are."""
        self.rankings, self.version, self.problem = rankings, 0, ""
        self.learns, self.status = bool(fit), "fitting" if fit else "ready"
        self._fit, self._settings = fit, settings
        self._changed, self._is_stopped = threading.Condition(), False
        self._wanted: Supervision | None = None
        self._learnt: Supervision | None = None
        self._stale: set[str] = set()  # Tags to rank again.
        self._asked: list[str] = []  # Tags that a page is showing, and that need questions.
        # Only the thread uses these: the model without answers and with them, and their inputs.
        self._fitted: Fitted | None = None
        self._model: Model | None = None
        self._given: dict[str, bytes] = {}
        self._taught: dict[int, dict[int, bool]] = {}
        self._columns: dict[str, int] = {}
        self._thread = threading.Thread(target=self._run, name="ranker", daemon=True)
        self._thread.start()

    def follow(self, known: Supervision) -> None:
        """Starts to learn from `known`, in place of whatever was given before."""
        with self._changed:
            self._wanted = known
            if self.learns and self.status == "ready":
                self.status = "ranking"
            self._changed.notify_all()

    def ranking(self, key: str, patience: float = 0) -> tuple[Ranking, bool]:
        """A tag's ranking, and whether it knows all the answers and has questions.

        If not, the tag goes to the front of the queue, and gets `patience` seconds to catch up.
        """

        def is_current() -> bool:
            has_questions = self.rankings.get(key, Ranking()).questions is not None
            return not self.learns or (
                self._learnt is self._wanted and key not in self._stale and has_questions
            )

        with self._changed:
            if not is_current():
                self._asked += [] if key in self._asked else [key]
                self._changed.notify_all()
                self._changed.wait_for(is_current, 0 if self.status == "fitting" else patience)
            return self.rankings.get(key, Ranking()), is_current()

    def stop(self) -> None:
        """Ends the thread, after the call that it is in."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while self.learns:
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopped or self._has_work())
                if self._is_stopped:
                    return
                known, asked = self._wanted, self._asked[-1:]
            try:
                if known and known is not self._learnt:
                    self._learn(known)
                else:
                    self._rank(asked[0] if asked else next(iter(self._stale)), bool(asked))
            except Exception as error:  # The answers are safe, and the page still works.
                self.problem, self.learns = f"Learning has stopped: {error}", False
                warnings.warn(self.problem, stacklevel=1)
            with self._changed:
                self.status = "ranking" if self.learns and self._has_work() else "ready"
                self.version += 1
                self._changed.notify_all()

    def _has_work(self) -> bool:
        return self._wanted is not self._learnt or bool(self._stale or self._asked)

    def _learn(self, known: Supervision) -> None:
        """Fits again only if the owner's own tags have changed, and otherwise updates."""
        keys, before = [collect.tag_key(name) for name in known.vocabulary], self._learnt
        stale = set() if before and known.given is before.given else self._prepare(known, keys)
        # An answer replaces only its own column, so the others need not be compared.
        earlier = before.answers if before and known.given is before.given else None
        tags = [
            x for x in range(len(keys)) if not earlier or known.answers.get(x) is not earlier.get(x)
        ]
        taught = {self._columns[keys[tag]]: known.taught(tag) for tag in tags}
        names = list(self._columns)
        stale.update(names[column] for column in self._update(self._taught | taught))
        with self._changed:
            self._stale |= stale
            self._learnt = known

    def _prepare(self, known: Supervision, keys: list[str]) -> set[str]:
        """Gives the model the tags of `known`. Returns those whose rankings are stale."""
        by_tag, stale = known.given.tocsc(), set[str]()
        rows = np.split(by_tag.indices.astype(np.int64), by_tag.indptr[1:-1])
        given = {key: each.tobytes() for key, each in zip(keys, rows, strict=False) if len(each)}
        if self._fit and keys and (self._fitted is None or given != self._given):
            self.status, self.version = "fitting", self.version + 1
            self._fitted = self._fit(known)
            learning.tag_confidences(self._fitted.model, 0)  # Once, for each model made from this.
            self._model, self._given, self._taught = self._fitted.model, given, {}
            self._columns = {key: column for column, key in enumerate(keys)}
            stale.update(keys)
        new = {x: y for x, y in zip(keys, known.vocabulary, strict=True) if x not in self._columns}
        if self._fitted and self._model and new:
            names = list(new.values())
            words = features.words(names, self._settings.method, self._settings)
            wider = learning.add_tags(self._fitted.model, names, words)
            self._fitted = self._fitted._replace(model=wider)
            self._model = learning.add_tags(self._model, names, words)
            self._columns = {key: column for column, key in enumerate([*self._columns, *new])}
            stale.update(new)
        return stale

    def _update(self, taught: dict[int, dict[int, bool]]) -> list[int]:
        """Makes the model know just these answers. Returns the columns whose answers changed."""
        before, self._taught = self._taught, taught
        changed = [
            x for x in taught if taught[x] is not (was := before.get(x, {})) and taught[x] != was
        ]
        if not (changed and self._fitted and self._model):
            return []
        if any(before.get(tag, {}).keys() - taught[tag].keys() for tag in changed):
            self._model = self._fitted.teach(self._fitted.model, taught)  # Some were withdrawn.
        else:
            new = {x: dict(taught[x].items() - before.get(x, {}).items()) for x in changed}
            self._model = self._fitted.teach(self._model, new)
        return changed

    def _rank(self, key: str, with_questions: bool) -> None:
        ranking = Ranking(questions=np.zeros(0, int))
        if self._fitted and self._model and (column := self._columns.get(key)) is not None:
            confidences = np.asarray(learning.tag_confidences(self._model, column))[
                self._fitted.rows
            ]
            kept = max(
                np.count_nonzero(confidences >= _FLOOR), (confidences == 1).sum() + _MIN_KEPT
            )
            rows = np.argsort(-confidences, kind="stable")[:kept].copy()
            ranking = Ranking(rows, confidences[rows], self._ask(key) if with_questions else None)
        with self._changed:
            self.rankings[key] = ranking
            self._stale.discard(key)
            if with_questions:
                self._asked.remove(key)

    def _ask(self, key: str) -> np.ndarray:
        if not (self._fitted and self._model and self._learnt and key in self._learnt.columns):
            return np.zeros(0, int)
        rows = np.flatnonzero(self._learnt.is_open(self._learnt.columns[key]))
        images = np.full(self._model.tags.shape[0], -1)  # For each of the model's rows.
        images[self._fitted.rows[rows]] = rows
        column = np.array([self._columns[key]])
        return images[learning.ask_among(self._model, _QUESTIONS, column, images >= 0)[0]]
