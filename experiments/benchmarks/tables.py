"""Reading generated tables, against another checkout of tagjax.

    python -m experiments.benchmarks.tables OTHER_CHECKOUT

Each has 10,000 images with about five of 100 tags. A time is the least processor time of five.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app

from experiments import common

_IMAGES, _TAGS = 10_000, [f"tag {number}" for number in range(100)]
_TIMER = """
import json, sys, time, timeit, tagjax
best = lambda x: min(timeit.repeat(lambda: tagjax.read(x), "gc.enable()", time.process_time, 5, 1))
print(json.dumps([best(path) for path in sys.argv[1:]]))
"""


def tables() -> dict[str, str]:
    marks = np.random.default_rng(0).random((_IMAGES, len(_TAGS))) < 0.05
    lists = {f"{n:06}.jpg": [_TAGS[x] for x in np.flatnonzero(row)] for n, row in enumerate(marks)}
    rows = zip(lists, np.where(marks, "1", "0").tolist(), strict=True)
    coco = {
        "images": [{"id": n, "file_name": image} for n, image in enumerate(lists)],
        "categories": [{"id": n, "name": tag} for n, tag in enumerate(_TAGS)],
        "annotations": [{"image_id": i, "category_id": j} for i, j in np.argwhere(marks).tolist()],
    }
    lines = {
        "lists.csv": ["image,tags", *(f"{x},{';'.join(tags)}" for x, tags in lists.items())],
        "literals.csv": ["image,tags", *(f'{x},"{tags}"' for x, tags in lists.items())],
        "pairs.csv": ["image,tag", *(f"{x},{tag}" for x, tags in lists.items() for tag in tags)],
        "marks.csv": [",".join(["image", *_TAGS]), *(",".join([x, *row]) for x, row in rows)],
        "rows.jsonl": [json.dumps({"image": x, "tags": tags}) for x, tags in lists.items()],
        "coco.json": [json.dumps(coco)],
    }
    return {name: "\n".join(each) for name, each in lines.items()}


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        texts = {Path(folder, name): text for name, text in tables().items()}
        for path, text in texts.items():
            path.write_text(text)
        line = [sys.executable, "-c", _TIMER, *map(str, texts)]
        ours, other = (
            json.loads(subprocess.check_output(line, cwd=x)) for x in (".", arguments[1])
        )
    results = {
        path.name: {"seconds": x, "speedup": y / x}
        for path, x, y in zip(texts, ours, other, strict=True)
    }
    print(json.dumps(results, indent=1))
    common.save("benchmark_tables", results)


if __name__ == "__main__":
    app.run(main)
