"""Compares both towers of siglip2_base with transformers' PyTorch model, on the real weights.

python -m experiments.tools.check_siglip2
"""

import transformers
from absl import app

from experiments import common
from tests.peers.siglip2_peer import REPOSITORY, REVISION, compare


def main(_: list[str]) -> None:
    model = transformers.SiglipModel.from_pretrained(REPOSITORY, revision=REVISION)
    print(result := compare(model, None))
    common.save("check_siglip2", result, "torch", "transformers")


if __name__ == "__main__":
    app.run(main)
