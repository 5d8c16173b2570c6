"""A released model's LSTM, which was stored as products of its weights, as a `Decoder`'s again."""

import numpy as np
from scipy import linalg

from tagjax.methods.ria.options import Options


def unfold(arrays: dict[str, np.ndarray], options: Options) -> dict[str, np.ndarray]:
    """The named arrays of a state, with weights that have the stored products in their place."""
    if "decoder/first" not in arrays:
        return arrays
    old = {k.removeprefix("decoder/"): x.T for k, x in arrays.items() if k.startswith("decoder/")}
    # Each token's input to the gates, embedding @ kernel + bias. START's serves as the bias.
    gates = old["token_gates"].T.astype(float)
    left, values, right = linalg.svd(gates - gates[-1], full_matrices=False)
    size = options.embedding
    missing = max(size - len(values), 0)
    # The first step's gates, but for the forget gate: (features @ kernel + bias) @ recurrent.
    used = np.repeat([True, False, True, True], options.hidden)
    first = np.vstack([old["first"], old["first_bias"] - gates[-1, used]])
    image = linalg.lstsq(old["recurrent"][:, used].T.astype(float), first.T)[0].T
    weights = {
        "image/kernel": image[:-1],
        "image/bias": image[-1],
        "embed/embedding": np.pad((left * values)[:, :size], [(0, 0), (0, missing)]),
        "input/kernel": np.pad(right[:size], [(0, missing), (0, 0)]),
        "input/bias": gates[-1],
        **{f"{layer}/kernel": old[layer] for layer in ("recurrent", "head", "output")},
        **{f"{layer}/bias": old[f"{layer}_bias"] for layer in ("head", "output")},
    }
    others = {name: x for name, x in arrays.items() if not name.startswith("decoder/")}
    return others | {f"weights/{name}": x.astype(np.float32) for name, x in weights.items()}
