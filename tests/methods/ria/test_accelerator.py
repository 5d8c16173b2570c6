"""RIA with an accelerator's settings on the CPU, and its kernels lowered for a GPU and a TPU."""

import functools
import re

import jax
import numpy as np
import optax

import tagjax
from tagjax import ria
from tagjax.api import runtime
from tagjax.methods.ria import decoding, sequences, steps
from tagjax.methods.ria.options import Options
from tagjax.numerics import batching
from tests.accelerator import as_on_accelerator
from tests.methods.ria.test_training import FEATURES, TAGS, TINY
from tests.test_ria import TARGETS, decoder


def products(function, *arguments):
    """Exports a function for a GPU and a TPU. Returns the dtypes that its products multiply."""
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    return set(
        re.findall(
            r"\.(?:dot_general|convolution).*: \(tensor<\S*x(\w+)>, tensor<\S*x(\w+)>\)", text
        )
    )


def test_the_features_are_uploaded_once_and_the_weights_never():
    def uploads(epochs):
        with as_on_accelerator() as sizes, batching.limit(16):
            model = tagjax.fit("ria", FEATURES, TAGS, **TINY | {"epochs": epochs, "refit": False})
            fitting = list(sizes)
            tagjax.score(model, FEATURES[:3])
        return fitting, sizes[len(fitting) :]

    uploads(2)
    with runtime.compile_times() as compiles:
        fitting, scoring = uploads(4)
    assert not compiles
    recurrent_kernel = 4 * TINY["hidden"] ** 2 * 4
    assert fitting.count(FEATURES.nbytes) == 1 and recurrent_kernel not in fitting + scoring


def test_a_runs_kernels_lower_with_every_product_in_bfloat16():
    options = Options(hidden=8, embedding=4, dtype="bfloat16")
    key, settings = jax.random.key(0), steps.Settings.of(options)
    init = functools.partial(steps.init, key, settings, steps.Architecture.of(options, 16, 20))
    assert not products(init)
    state = jax.eval_shape(init)
    batches, packing = sequences.batches(TARGETS, 20, 13, np.random.default_rng(0))
    train = functools.partial(steps.train_steps, packing=packing)
    found = products(train, state, FEATURES, batches, 1, settings, key)
    assert found == {("bf16", "bf16")}

    def marginals(module):
        condition = decoding.Condition.free(20, np.full(len(FEATURES), 5))
        return decoding.marginals(module, FEATURES, condition, 2)

    assert products(marginals, state.module) == found


def test_the_public_functions_lower():
    def train_and_decode(module, features):
        optimizer = optax.adam(1e-3)
        state = optimizer.init(module)
        return ria.decode(ria.train_step(module, optimizer, state, features, TARGETS)[0], features)

    assert products(train_and_decode, decoder("gru"), FEATURES[:13]) == {("f32", "f32")}
