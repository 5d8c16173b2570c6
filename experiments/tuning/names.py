"""The calibration of names, and the first run's figures in docs/first_run.md. It uses SigLIP 2.

    python -m experiments.tuning.names [--features_dir=DIR]

The slopes and the intercepts are fitted on some images of three collections. Corel5k's tags are
incomplete, so it has an intercept of its own. The figures are of other images.
"""

from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from absl import app
from sklearn import linear_model

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import meanings, runtime
from tagjax.evaluation import metrics, open_pairs
from tagjax.io import sources
from tagjax.methods.calibration import names

_BACKBONE = "siglip2_base"
# The images to fit on, and those to measure on.
_ROWS = {
    "mirflickr": (np.arange(2000), np.arange(2000, 2600)),
    "ucmerced": (np.arange(524), np.arange(524, 1000)),
    "corel5k": (np.sort(np.random.default_rng(0).permutation(4500)[:500]),),
}
_COREL_TAGS = 100


class Part(NamedTuple):
    """Some images of a collection."""

    features: np.ndarray  # [m, dim]
    fits: np.ndarray  # [m, n]
    vocabulary: list[str]
    words: np.ndarray  # [n, dim]

    def take(self, rows: np.ndarray) -> "Part":
        return self._replace(features=self.features[rows], fits=self.fits[rows])


def read(source: str, rows: np.ndarray) -> Part:
    truth = tagjax.read(sources.TRUTHS[source]() if source in sources.TRUTHS else source)
    tags = np.sort(np.argsort(-types.frequencies(truth.tags), kind="stable")[:_COREL_TAGS])
    tags = tags[types.frequencies(truth.tags[rows])[tags] > 0]
    photos, vocabulary = (
        types.subset(tagjax.read(source), rows),
        [truth.vocabulary[x] for x in tags],
    )
    features = feature_files.read(photos, f"{source}_{len(rows)}", _BACKBONE)
    words = tagjax.embed_words(vocabulary, _BACKBONE)
    return Part(features, truth.tags[rows][:, tags].toarray() > 0, vocabulary, words)


def fit_line(parts: dict[str, Part], everyday: names.Everyday | None, narrow: bool) -> list[float]:
    """The slope and the intercept for the `narrow` words or the others. Collections count alike.

    A library's other tags are rarer than these. So that line is the mean of two fits: with every
    pair counting alike, and with a tag counting as one over the root of its frequency.
    """
    lines = []
    for power in (0,) if narrow else (0, -0.5):
        columns = []
        for source, (features, fits, _, words) in parts.items():
            with mock.patch.multiple(names, NARROW=(1, 1), AMONG_WORDS=(1, 0), AMONG_IMAGES=(1, 0)):
                named = names.fit(words, everyday, features)
            is_narrow = (named.offsets == 1) & (everyday is not None)
            matches, fits = (
                x[:, is_narrow == narrow] for x in (names.logits(named, features), fits)
            )
            counts = fits.mean(axis=0) ** power
            arrays = matches - narrow, source == "corel5k", fits, counts / counts.sum() / len(fits)
            columns.append(np.reshape(np.broadcast_arrays(*arrays), (4, -1)))
        *inputs, labels, weights = np.hstack(columns)
        line = linear_model.LogisticRegression(C=1e6, tol=1e-8, max_iter=1000)
        line.fit(np.transpose(inputs), labels, weights)
        lines.append([line.coef_[0, 0], line.intercept_[0]])
    return np.mean(lines, axis=0).tolist()


def fit_lines(parts: dict[str, Part]) -> dict[str, Any]:
    everyday = meanings.everyday_words(next(iter(parts.values())).words)
    return {
        "NARROW": fit_line(parts, everyday, narrow=True),
        "AMONG_WORDS": fit_line(parts, everyday, narrow=False),
        "AMONG_IMAGES": fit_line(parts, None, narrow=False),
    }


def suggested(model: tagjax.Model, part: Part, is_open: np.ndarray) -> np.ndarray:
    """The open pairs' default suggestions and their truth, [2, pairs]."""
    found = metrics.as_suggested(tagjax.complete(model), model.tags, None).toarray() > 0
    return np.stack([found[is_open], part.fits[is_open]])


def fit(part: Part, given: np.ndarray | None = None) -> tagjax.Model:
    tags = np.zeros_like(part.fits) if given is None else given
    return tagjax.fit("blend", part.features, tags, part.vocabulary, words=part.words)


def measure(part: Part) -> dict[str, Any]:
    rng, (m, n), everything = np.random.default_rng(0), part.fits.shape, np.ones_like(part.fits)
    libraries = {
        "no tags": [np.arange(m)],
        "30 images": np.array_split(rng.permutation(m), m // 30),
        "every image fits one tag": [np.flatnonzero(x) for x in part.fits.T if x.sum() >= 20],
    }
    found = {
        name: np.hstack([suggested(fit(x := part.take(y)), x, everything[y]) for y in each])
        for name, each in libraries.items()
    }
    model, is_open = fit(part), everything.copy()
    for tag in np.tile(np.arange(n), 2):
        images, tags = tagjax.ask(model, 5, [tag])
        model, is_open[images, tags] = (
            tagjax.update(model, images, tags, part.fits[images, tags]),
            0,
        )
    found["ten answers a tag"] = suggested(model, part, is_open)
    for count in (3, 10, 40):
        given = part.fits & (np.arange(m) < count)[:, None]
        found[f"{count} tagged images"] = suggested(fit(part, given), part, ~given)
    return {name: open_pairs.micro_metrics(*pairs) for name, pairs in found.items()}


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    parts = {source: read(source, rows[0]) for source, rows in _ROWS.items()}
    result: dict[str, Any] = fit_lines(parts)
    print(result)
    for source in sources.TRUTHS:
        lines = fit_lines({name: x for name, x in parts.items() if name != source})
        with mock.patch.multiple(names, **lines):
            result[source] = {"left out": lines} | measure(part := read(source, _ROWS[source][1]))
        result[source]["as shipped"] = measure(part)
        print(source, *common.rounded(result[source]).items(), sep="\n", flush=True)
    common.save("tuning/names", result)


if __name__ == "__main__":
    app.run(main)
