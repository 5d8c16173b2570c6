"""RIA's decoder in PyTorch, on nn.LSTM: a reference for tagjax's results and for its speed."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn


class Annotator(nn.Module):
    """RIA's decoder in PyTorch."""

    def __init__(self, weights: Mapping[str, np.ndarray], dropout: float = 0.5):
        """Starts from tagjax's weights."""
        super().__init__()
        (dim, hidden), (tokens, width) = (
            weights["image/kernel"].shape,
            weights["embed/embedding"].shape,
        )
        self.image, self.embed = nn.Linear(dim, hidden), nn.Embedding(tokens, width)
        self.lstm, self.stop = nn.LSTM(width, hidden, batch_first=True), tokens - 1
        self.head, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, tokens)
        self.dropout = nn.Dropout(dropout)
        state = {NAMES[name]: torch.tensor(np.asarray(value)) for name, value in weights.items()}
        state = {name: v if name == "embed.weight" else v.t() for name, v in state.items()}
        self.load_state_dict(state | {"lstm.bias_hh_l0": torch.zeros(4 * hidden)})

    def logits(self, outputs: torch.Tensor) -> torch.Tensor:
        return self.output(self.dropout(torch.relu(self.head(outputs))))

    def start(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        h = self.image(features)[None]
        return h, torch.zeros_like(h)

    def loss(self, features: torch.Tensor, targets: torch.Tensor, packed: bool) -> torch.Tensor:
        """Equation 8 for targets [batch, steps] that end in STOP and are padded with it."""
        lengths = (targets != self.stop).sum(dim=1) + 1
        targets = targets[:, : int(lengths.max())]
        inputs = self.embed(nn.functional.pad(targets[:, :-1], (1, 0), value=self.stop))
        if packed:
            steps, wanted = (
                nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False)
                for x in (inputs, targets)
            )
            outputs, truth = self.lstm(steps, self.start(features))[0].data, wanted.data
        else:
            real = torch.arange(targets.shape[1], device=targets.device) < lengths[:, None]
            outputs, truth = self.lstm(inputs, self.start(features))[0][real], targets[real]
        return nn.functional.cross_entropy(self.logits(outputs), truth, reduction="sum") / len(
            targets
        )

    @torch.inference_mode()
    def greedy(self, features: torch.Tensor, most: int) -> torch.Tensor:
        """Which tags each image gets, [batch, n]. It stops as soon as every image has."""
        state, token = self.start(features), torch.full((len(features),), self.stop)
        emitted = torch.zeros(len(features), self.stop + 1, dtype=torch.bool)
        growing = torch.ones(len(features), dtype=torch.bool)
        for _ in range(most):
            outputs, state = self.lstm(self.embed(token)[:, None], state)
            token = self.logits(outputs[:, 0]).masked_fill(emitted, -torch.inf).argmax(dim=1)
            growing &= token != self.stop
            if not growing.any():
                break
            emitted[growing, token[growing]] = True
        return emitted[:, :-1]


# tagjax's name for each array -> PyTorch's.
NAMES = {
    "embed/embedding": "embed.weight",
    "input/kernel": "lstm.weight_ih_l0",
    "input/bias": "lstm.bias_ih_l0",
    "recurrent/kernel": "lstm.weight_hh_l0",
    **{f"{layer}/kernel": f"{layer}.weight" for layer in ("image", "head", "output")},
    **{f"{layer}/bias": f"{layer}.bias" for layer in ("image", "head", "output")},
}
