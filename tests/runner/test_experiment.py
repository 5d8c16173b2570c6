import json
import re
import runpy

import numpy as np
import pytest

import tagjax
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.evaluation import hide_tags
from tagjax.runner import experiment
from tagjax.runner.config import building, checks
from tests.helpers import ROOT, clustered, write_table
from tests.methods.test_contract import SMALL

pytestmark = pytest.mark.usefixtures("no_plots")


def small_configs():
    """Each shipped config at a small size, without the rows that an earlier one runs already."""
    seen = set()
    for path in sorted(ROOT.glob("configs/*.py")):
        config = runpy.run_path(str(path))["get_config"]()
        assert set(config.showcase) <= set(config.rows)
        if config.protocol == "answers":  # It has no baseline; see test_incomplete_tags.py.
            continue
        if path.stem.startswith("tune_"):  # Searches are in test_sweeps.py.
            checks.check(config)
            continue
        if config.cells:  # They are in test_cells.py.
            assert [checks.check(cell) for cell in building.cells_of(config).values()]
            continue
        task = [config[key] for key in ("protocol", "hidden", "complete_training_tags", "untagged")]
        for label, settings in list(config.rows.items()):
            settings.options.update(SMALL.get(settings.method, {}))
            settings.finetune_epochs = 0  # There are no images; test_finetuning.py has some.
            if (key := repr([task, settings.to_dict()])) in seen:
                del config.rows[label]
            seen.add(key)
        config.showcase = tuple(label for label in config.showcase if label in config.rows)
        config.rows["baseline"] = row("most_frequent", top=5)[1]
        by_folds = any(settings.calibrate for settings in config.rows.values())
        yield pytest.param(config, id=path.stem, marks=[pytest.mark.slow] * by_folds)


@pytest.mark.filterwarnings("ignore:.* cannot leave an image out")
@pytest.mark.parametrize("config", list(small_configs()))
def test_every_config_runs_on_generated_data(config, table, tmp_path):
    config.update(table, num_seeds=1)
    if config.protocol == "real":  # As many images as the others fit, to share their programs.
        features, tags = clustered(108)
        np.save(config.features, features)
        config.source = write_table(tmp_path / "given.csv", hide_tags(tags)[0].toarray())
        config.truth = write_table(tmp_path / "truth.csv", tags)
    metrics = experiment.run(config, tmp_path / "run")["metrics"]
    measure = next(name for name in ("F", "AR@2", "mAP") if name in metrics["baseline"])
    baseline = metrics["baseline"][measure]
    for label, settings in config.rows.items():
        if settings.method == "most_frequent":
            assert metrics[label][measure] == baseline
        else:
            assert metrics[label][measure] > baseline + 0.3, label


def test_results_and_report(table, tmp_path, plots):
    rows = [row("lsr", "_<u>$\\oops$"), row("most_frequent")]
    experiment.run(make_config(rows=rows, **table, seed=4, num_seeds=3), tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["format_version"] == 1 and results["seeds"] == [4, 5, 6]
    values = results["per_seed"]["most_frequent"]["AR@3"]
    assert results["metrics"]["most_frequent"]["AR@3"] == pytest.approx(np.mean(values))
    assert results["spread"]["most_frequent"]["AR@3"] == pytest.approx(np.std(values, ddof=1))
    assert json.loads((tmp_path / "config.json").read_text())["seed"] == 4
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;" in page and not re.search("<[biu]>", page)
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="([^"]*)', page))


def test_a_researchers_own_pair_is_a_row(table, tmp_path):
    def counts(features, tags, seed, power):
        assert features.shape == (108, 16)
        return np.asarray(tags.sum(axis=0)) ** power

    own = (counts, lambda model, features, known: np.tile(model, (len(features), 1)))
    rows = [row(own, power=2), row("most_frequent")]
    metrics = experiment.run(make_config(rows=rows, **table), tmp_path)["metrics"]
    assert metrics["counts"] == metrics["most_frequent"]


def test_own_images_are_measured_tagged_and_untagged_apart(table, tmp_path):
    config = make_config(rows=[row("lsr_tag")], **table, protocol="own_images")
    metrics = experiment.run(config, tmp_path)["metrics"]
    assert metrics["lsr_tag (tagged)"]["AR@2"] > 2 * metrics["lsr_tag (untagged)"]["AR@2"]


def test_lsr_is_far_above_the_most_frequent_tags_on_the_sample(tmp_path):
    config = make_config("sample", [row("lsr"), row("most_frequent")], num_seeds=1)
    metrics = experiment.run(config, tmp_path)["metrics"]
    assert metrics["lsr"]["AR@2"] >= 1.5 * metrics["most_frequent"]["AR@2"]
    assert (tmp_path / "report.html").read_text().count("data:image/webp") == 24


def nearest(features, tags):
    return features, tags.toarray()


def of_nearest(fitted, features, known, self_index):
    distances = np.square(features[:, None] - fitted[0][None]).sum(axis=2)
    distances[self_index >= 0, self_index[self_index >= 0]] = np.inf
    assert fitted[1].any(axis=1).all() and (fitted[1][self_index] == known)[self_index >= 0].all()
    return fitted[1][distances.argmin(axis=1)]


def test_a_warning_stands_beside_its_row_everywhere(table, tmp_path):
    blind = nearest, lambda fitted, features, known: np.zeros(known.shape)
    rows = [row((nearest, of_nearest), "sees"), row(blind, "blind")]
    config = make_config(rows=rows, **table, protocol="own_images", untagged=0.0, num_seeds=1)
    with pytest.warns(UserWarning, match="takes no self_index"):
        results = experiment.run(config, tmp_path)
    assert list(results["warnings"]) == ["blind"] and results["metrics"]["sees"]["AR@2"] > 0.3
    for name in ("table.md", "table.tex", "table.csv", "report.html"):
        text = (tmp_path / name).read_text()
        assert text.count("cannot leave an image out") == 1 and "sees (1)" not in text
        assert name == "report.html" or str(tmp_path) not in text
    assert "blind (1)" in (tmp_path / "table.md").read_text()


def test_limit_takes_a_seeded_subset_with_its_own_features(table, tmp_path):
    def measured(seed):
        settings = {"limit": 60, "seed": seed, "num_seeds": 1, "keep_scores": True}
        results = experiment.run(make_config(rows=[row("jec")], **table, **settings), tmp_path)
        assert results["sizes"]["fitted"] + results["sizes"]["measured"] == 60
        assert results["metrics"]["jec"]["AR@2"] > 0.6
        return np.load(tmp_path / f"scores/seed-{seed}/1-jec.npz")["images"].tolist()

    assert measured(0) == measured(0) != measured(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": 3}, "config key 'seeds'"),
        ({"protocol": "x"}, "protocol 'x'"),
        ({"split": "train"}, "split 'train'"),
        ({"hidden": 40.0}, "from 0 to 1"),
        ({"hidden": None, "protocol": "annotation"}, "hidden must be"),
        ({"features": "absent.npy"}, "absent.npy"),
        ({"source": "sample"}, "has 120 rows"),
    ],
)
def test_a_bad_setting_is_named(table, tmp_path, settings, message):
    with pytest.raises(tagjax.InputError, match=message):
        experiment.run(make_config(rows=[row("lsr")], **table | settings), tmp_path)
