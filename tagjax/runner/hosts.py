"""An experiment on several hosts, through jax.distributed. One host is the case of no others.

Hosts take turns at the images and at the batches of images to tag, and pass the results round.
Only the first writes, so they need no shared disk.
"""

import contextlib
import json
import os
import socket
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from tagjax import types
from tagjax.errors import InputError, check_count
from tagjax.numerics import batching
from tagjax.runner.finished import Batch, FinishedBatches

T = TypeVar("T")

_HEARTBEAT_TIMEOUT = 30  # Seconds, after which a host counts as dead.
_BLOCK = 4096  # Rows of features in one message.
_NOTHING = Batch(*types.flatten(types.Suggestions([], [])))


@contextlib.contextmanager
def joined(config: ConfigDict) -> Iterator[None]:
    """Joins the config's other hosts. JAX must not have touched a device yet."""
    check_count("num_hosts", config.num_hosts)
    check_count("host", config.host, low=0)
    if config.coordinator == "auto":
        _join()
    elif config.host >= config.num_hosts:
        raise InputError(f"host must be below num_hosts, {config.num_hosts}, not {config.host}.")
    elif config.coordinator or config.num_hosts > 1:
        name, _, port = config.coordinator.rpartition(":")
        if not (name and port.isdecimal()):
            raise InputError(
                f"coordinator must be host 0's ADDRESS:PORT, or auto, not {config.coordinator!r}."
            )
        is_loopback = name in ("127.0.0.1", "localhost")
        _join(
            coordinator_address=config.coordinator,
            coordinator_bind_address=config.coordinator if is_loopback else None,
            num_processes=config.num_hosts,
            process_id=config.host,
            # Slurm gives each of a node's processes its GPU. Nothing else is left to detect.
            cluster_detection_method="slurm" if "SLURM_LOCALID" in os.environ else "deactivate",
        )
    try:
        yield
    except BaseException as error:
        if jax.distributed.is_initialized():  # An orderly exit would wait minutes for the others.
            mistake = isinstance(error, InputError)
            if not mistake:
                traceback.print_exc()
            reason = error if mistake else "a host failed. Run the same commands again to go on."
            print(f"tagjax: {reason}", file=sys.stderr, flush=True)
            os._exit(2 if mistake else 1)
        raise


def is_first() -> bool:
    """Whether this is process 0, the only one that writes. On a pod it need not be worker 0."""
    return jax.process_index() == 0


def locate(path: Path) -> str:
    """A path of the first host, as HOST:PATH if there are several. Every host must call this."""
    if jax.process_count() == 1:
        return str(path)
    return first_record(f"{socket.gethostname()}:{path.resolve()}")


def first_arrays(tree: T) -> T:
    """The first host's arrays, for a tree of the same shapes on every host."""
    return multihost_utils.broadcast_one_to_all(tree)


def first_record(record: T) -> T:
    """The first host's value, for anything that JSON can hold."""
    return json.loads(_exchange(np.frombuffer(json.dumps(record).encode(), np.uint8))[0].tobytes())


def share_rows(compute: Callable[[slice], types.Blocks], count: int) -> types.Blocks:
    """Feature blocks [count, d] on every host. Each calls `compute` on its own slice of rows."""
    ends = np.linspace(0, count, jax.process_count() + 1).astype(int)
    mine = compute(slice(*ends[jax.process_index() :][:2]))
    if jax.process_count() == 1:
        return mine
    whole = {name: np.zeros((count, block.shape[1]), np.float32) for name, block in mine.items()}
    for name, block in mine.items():
        for part in batching.slices(np.diff(ends).max(), _BLOCK):
            for start, rows in zip(ends[:-1] + part.start, _exchange(block[part]), strict=True):
                whole[name][start : start + len(rows)] = rows
    return whole


def share_batches(
    predict: Callable[[slice], Batch],
    batches: Sequence[slice],
    finished: FinishedBatches | None,
) -> Iterator[Batch]:
    """Yields `predict(batch)` for each batch, on every host, with the hosts taking turns.

    The first host stores each result in `finished`, and reuses those of an earlier run.
    """
    hosts, me = jax.process_count(), jax.process_index()
    store = finished if is_first() else None
    for turn in batching.slices(len(batches), hosts):
        recalled = [store and store.get(part) for part in batches[turn]]
        done = first_record([stored is not None for stored in recalled])
        mine = me < len(done) and not done[me]
        computed = _exchange_batch(predict(batches[turn][me]) if mine else _NOTHING)
        for part, stored, new, is_done in zip(
            batches[turn], recalled, computed, done, strict=False
        ):
            if is_done:
                yield _exchange_batch(stored or _NOTHING)[0]
                continue
            if store:
                store.put(part, new)
            yield new


def _join(**settings: Any) -> None:
    # With JAX 0.12, CPU hosts wait for each other for ever if their programs record different
    # source lines, as they do once one of them has taken a branch of its own.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(**settings, heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT)


def _exchange(array: np.ndarray) -> list[np.ndarray]:
    """Every host's array, bit for bit. They may differ in their number of rows."""
    if jax.process_count() == 1:
        return [array]
    counts = multihost_utils.process_allgather(np.int32(len(array))).ravel()
    padded = batching.pad(np.ascontiguousarray(array), max(counts.max(), 1))
    gathered = multihost_utils.process_allgather(padded.view(np.uint8))
    return [rows.view(array.dtype)[:count] for rows, count in zip(gathered, counts, strict=True)]


def _exchange_batch(batch: Batch) -> list[Batch]:
    return [Batch(*parts) for parts in zip(*map(_exchange, batch), strict=True)]
