"""tagjax's heaviest steps as batched PyTorch, on the GPU if there is one.

Like tagjax's, each takes and returns NumPy arrays, and multiplies in full float32.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import transformers
from scipy import sparse

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
warnings.filterwarnings("ignore", "The given NumPy array is not writable|Sparse CSR tensor")
torch.set_flush_denormal(True)  # As XLA does; they are slow on a CPU.
_BATCH = 2048 if DEVICE.type == "cuda" else 128


def _put(array: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(array, device=DEVICE)


def nearest(queries: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
    """The k nearest rows of `pool` [m, d] to each of `queries` [q, d], as [q, k]."""
    points = _put(pool)
    halves = (points**2).sum(1) / 2
    found = [
        torch.addmm(-halves, batch, points.T).topk(k).indices
        for batch in _put(queries).split(_BATCH)
    ]
    return torch.cat(found).cpu().numpy()


def ridge_scores(normalized: np.ndarray, anchors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Kernel ridge scores: exp(2 (cos - 1)) against `anchors`, times `weights`."""
    points, matrices = _put(anchors), _put(weights)
    scores = [
        torch.exp(2 * (batch @ points.T - 1)) @ matrices for batch in _put(normalized).split(_BATCH)
    ]
    return torch.cat(scores, 1).cpu().numpy()


def local_tags(
    known: sparse.csr_array, pool_tags: sparse.csr_array, neighbors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's tags [q, L] and its neighbours' [q, L, k], over the L that any of them has."""
    rows = [
        sparse.vstack([known[[i]], pool_tags[near]]).toarray() for i, near in enumerate(neighbors)
    ]
    used = [each[:, each.any(axis=0)].T for each in rows]
    most = max(map(len, used))
    stack = np.stack([np.pad(each, ((0, most - len(each)), (0, 0))) for each in used])
    return stack[:, :, 0].copy(), stack[:, :, 1:].copy()


def solve_images(
    features: np.ndarray, atoms: np.ndarray, tags: np.ndarray, atom_tags: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Equation 4 at the paper's penalties: FISTA with restarts, and three dual steps."""
    size = _BATCH // 8
    batches = zip(*(_put(x).split(size) for x in (features, atoms, tags, atom_tags)), strict=True)
    alphas, betas = zip(*(_fista(steps, *batch) for batch in batches), strict=True)
    return torch.cat(alphas)[..., 0].cpu().numpy(), torch.cat(betas)[..., 0].cpu().numpy()


def _fista(
    steps: int, f: torch.Tensor, atoms: torch.Tensor, t: torch.Tensor, member: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    lam, mu, omega, nu = 2.0, 0.2, 2.0, 1.0
    weighted = mu * member.mT * torch.exp(2 * t)[:, None]
    grams = torch.stack([atoms @ atoms.mT, weighted @ member])
    targets = torch.stack([atoms @ f[..., None], weighted @ t[..., None]])
    top = torch.ones_like(targets)
    for _ in range(10):
        top = grams @ torch.nn.functional.normalize(top, dim=2)
    rates = 1 / (2 * top.norm(dim=2, keepdim=True) + 4 * nu)
    crowding = (member * member.sum(1, keepdim=True)).amax(2, keepdim=True)
    spread, radius = member / crowding.clamp(min=1), mu * omega * rates[1]
    x, y, dual = torch.zeros_like(top), torch.zeros_like(top), torch.zeros_like(member)
    run = torch.zeros_like(rates[:1])  # Steps since the momentum last pointed uphill.
    for _ in range(steps):
        alpha, beta = y - 2 * rates * (grams @ y - targets + nu * (y - y.flip(0)))
        for _ in range(3):
            dual.addcmul_(spread, beta.mT - dual.sum(1, keepdim=True))
            dual *= (radius / dual.norm(dim=2, keepdim=True)).clamp(max=1)
        alpha = alpha - alpha.clamp(-lam * rates[0], lam * rates[0])
        new = torch.stack([alpha, beta - dual.sum(1)[..., None]])
        run = (run + 1) * (((y - new) * (new - x) / rates).sum((0, 2), keepdim=True) <= 0)
        x, y = new, new + run / (run + 3) * (new - x)
    return x[0], x[1]


def solve_tags(tags: sparse.csr_array, xi: float, steps: int) -> np.ndarray:
    """Equation 6 for all tags at once, as gamma [n, n]: preconditioned FISTA with restarts."""
    dense = _put(tags.toarray())
    by_image, by_tag = dense.to_sparse_csr(), dense.T.to_sparse_csr()
    weights, others = torch.exp(2 * dense), 1 - torch.eye(dense.shape[1], device=DEVICE)
    target = 2 * (by_tag @ (weights * dense)) * others
    diagonal = 2 * (by_tag @ weights).clamp(min=1)

    def hessian(x: torch.Tensor) -> torch.Tensor:
        return 2 * (by_tag @ (weights * (by_image @ x))) * others

    top = others
    for _ in range(6):
        top = hessian(torch.nn.functional.normalize(top, dim=0)) / diagonal
    rates = 1 / (top.norm(dim=0).clamp(min=1) * diagonal)
    x, y, run = torch.zeros_like(top), torch.zeros_like(top), torch.zeros_like(top[0])
    for _ in range(steps):
        new = y - rates * (hessian(y) - target)
        new = new - new.clamp(-xi * rates, xi * rates)
        run = (run + 1) * (((y - new) * (new - x) / rates).sum(0) <= 0)
        x, y = new, new + run / (run + 3) * (new - x)
    return x.cpu().numpy()


def random_siglip(folder: Path, dtype: str) -> Callable[[np.ndarray], np.ndarray]:
    """SigLIP's image side, from uint8 pixels. Its random weights are saved in `folder`."""
    torch.manual_seed(0)
    model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig()).eval()
    state = model.state_dict().items()
    named = {f"vision_model.{name.removeprefix('vision_model.')}": x for name, x in state}
    safetensors.torch.save_file(named, folder / "model.safetensors")
    model.to(DEVICE, getattr(torch, dtype))

    @torch.inference_mode()
    def features(pixels: np.ndarray) -> np.ndarray:
        x = (_put(pixels).permute(0, 3, 1, 2) / 127.5 - 1).to(model.dtype)
        return model(x).pooler_output.float().cpu().numpy()

    return features
