"""What a config names: its collection, truth and features, and each seed's trial."""

import dataclasses
import functools
import warnings
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from tagjax import backbones, types
from tagjax.api import embedding, reading
from tagjax.api.words import embed_words
from tagjax.errors import InputError
from tagjax.evaluation import protocols
from tagjax.evaluation.protocols import Trial
from tagjax.evaluation.referee import Referee
from tagjax.io import arrays, layouts, raw_tags, sources, splits, wordnet
from tagjax.runner import hosts, truth
from tagjax.runner.config import building
from tagjax.runner.config.protocols import PROTOCOLS

_HELD_OUT = "validation", "test"


class Data:
    """The source is read at once, and the features on their first use."""

    def __init__(self, config: ConfigDict):
        self._config, self._protocol = config, PROTOCOLS[config.protocol]
        layout = layouts.of(config.get(name) for name in layouts.Layout._fields)
        names = {"train": config.source} | {s: config[f"{s}_source"] for s in _HELD_OUT}
        self._parts = {
            split: (source, reading.read(source, **layout._asdict()))
            for split, source in names.items()
            if source
        }
        self.collection = splits.join(self._parts)
        self._rows = np.arange(len(self.collection))  # Those in use, of the sources' images.
        stem, complete, self._truth = None, None, None
        if config.wordnet:
            stem = raw_tags.stemmer(wordnet.require(), self.collection.vocabulary)
            self.collection = raw_tags.stemmed(self.collection, stem)
        is_real = "truth" in self._protocol.arguments
        has_truth = config.truth or config.source in sources.TRUTHS
        simulates = config.protocol in ("owner", "correction") and has_truth
        if is_real or simulates or config.truth_vocabulary:
            complete = truth.load(config.truth, config.source, layout, stem)
            if config.protocol == "correction":  # The source's own words play no part.
                self.collection = splits.in_vocabulary(self.collection, complete.vocabulary)
            self._take_from(truth.match(complete, self.collection), bool(simulates))
        elif config.truth:
            warnings.warn(
                f"The truth is not read: {config.protocol} goes by the source's own tags.",
                stacklevel=1,
            )
        if config.limit:
            self._limit(None if is_real else self._trial(config.seed, config.split))
        if min_uses := max(config.min_uses, config.limit > 0):
            self.collection = raw_tags.without_rare(self.collection, min_uses)
        if is_real and complete:
            self._truth = truth.match(complete, self.collection)

    @property
    def seeds(self) -> range:
        """The experiment's seeds."""
        return range(self._config.seed, self._config.seed + self._config.num_seeds)

    def trial(self, seed: int, split: str) -> Trial:
        """One seed's trial, on the "test" or the "validation" split."""
        trial, searches = (
            self._trial(seed, split),
            [x.get("search") for x in self._config.rows.values()],
        )
        if self._truth is not None:
            return trial
        if (
            split == "test"
            and trial.self_index is not None
            and any(searches)
            and not trial.held_out
        ):
            chosen_on = [self._trial(each, "validation").query for each in self.seeds]
            trial = protocols.without(trial, np.concatenate(chosen_on))
        return protocols.with_absent(trial, self.collection.absent)

    def referee(self, trial: Trial) -> Referee:
        """What measures the rows on a trial."""
        return Referee(trial, self._protocol.measures, self._config.max_n, self._config.measures)

    @functools.cached_property
    def features(self) -> types.Blocks:
        """The images' features [m, d], from files or the backbone; none if no row uses them."""
        config = self._config
        used = [building.method_of(row) for row in config.rows.values()]
        offered = config.backbone or config.features
        if not any(method.takes_features if offered else method.needs_features for method in used):
            return {}
        blocks = self._read_features() or self._embed()
        return {name: block[:, : config.dimensions or None] for name, block in blocks.items()}

    @functools.cached_property
    def words(self) -> np.ndarray | None:
        """The tag names' embeddings [n, d], if the backbone has a text side and a row uses them."""
        config = self._config
        backbone = backbones.get(config.backbone, config.weights)
        wanted = any(building.method_of(row).takes_words for row in config.rows.values())
        if config.dimensions or not (wanted and backbone and backbone.text):
            return None
        vocabulary = self.collection.vocabulary
        return embed_words(vocabulary, config.backbone, weights=config.weights)

    def _trial(self, seed: int, split: str) -> Trial:
        given = [self._truth if x == "truth" else self._config[x] for x in self._protocol.arguments]
        return self._protocol.trial(self.collection, split, seed, *given)

    def _take_from(self, complete: protocols.Truth, as_tags: bool) -> None:
        """Takes the truth's vocabulary if the config asks for it, and with `as_tags`, its tags."""
        names = [self.collection.vocabulary[column] for column in complete.columns]
        if as_tags:
            self._keep(complete.rows)
            self.collection = dataclasses.replace(self.collection, tags=complete.tags, absent=None)
        if as_tags or self._config.truth_vocabulary:
            self.collection = splits.in_vocabulary(self.collection, names)

    def _limit(self, trial: Trial | None) -> None:
        """Keeps a seeded subset of the images that `trial` uses, or of all."""
        pool = np.union1d(trial.train, trial.query) if trial else np.arange(len(self.collection))
        drawn = np.random.default_rng(self._config.seed).permutation(pool)[: self._config.limit]
        self._keep(np.sort(drawn))
        if trial and self._config.split == "validation":  # No test image is left.
            self.collection = dataclasses.replace(self.collection, test=np.zeros(len(drawn), bool))

    def _keep(self, rows: np.ndarray) -> None:
        masks = {name: getattr(self.collection, name) for name in _HELD_OUT}
        masks = {name: mask[rows] for name, mask in masks.items() if mask is not None}
        self.collection = dataclasses.replace(types.subset(self.collection, rows), **masks)
        self._rows = self._rows[rows]

    def _embed(self) -> types.Blocks:
        """Each source embeds its own images, as it may come with their features."""
        config, parts, start, rows = self._config, [], 0, np.sort(self._rows)

        def embed(images: types.Collection, part: slice) -> types.Blocks:
            how = {"weights": config.weights, "dtype": config.backbone_dtype}
            return types.as_blocks(
                embedding.embed(types.subset(images, part), config.backbone, **how)
            )

        for _, source in self._parts.values():
            images = types.subset(
                source, rows[(start <= rows) & (rows < start + len(source))] - start
            )
            start += len(source)
            if len(images):
                parts.append(hosts.share_rows(functools.partial(embed, images), len(images)))
        order = np.searchsorted(rows, self._rows)
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def _read_features(self) -> types.Blocks:
        """From a file for each source, or one with the rows of them all. Empty with no file."""
        config, total = self._config, sum(len(part) for _, part in self._parts.values())
        paths = {"train": config.features} | {s: config[f"{s}_features"] for s in _HELD_OUT}
        paths = {split: Path(path).expanduser() for split, path in paths.items() if path}
        if paths and paths["train"].is_dir():
            paths["train"] /= f"{config.source}_{config.backbone}.npy"
            paths = paths if paths["train"].exists() else {}
        if not paths:
            return {}
        if len(paths) == 1:
            features = arrays.read_features(paths["train"], total)
        else:
            for split in sorted(paths.keys() ^ self._parts.keys()):
                raise InputError(f"Give both {split}_source and {split}_features, or neither.")
            parts = {
                str(paths[s]): arrays.read_features(paths[s], len(self._parts[s][1])) for s in paths
            }
            types.check_same("columns", **{path: x.shape[1] for path, x in parts.items()})
            features = np.concatenate([*parts.values()])
        is_whole = np.array_equal(self._rows, np.arange(total))  # A mapped file then stays on disk.
        return types.as_blocks(features if is_whole else features[self._rows])
