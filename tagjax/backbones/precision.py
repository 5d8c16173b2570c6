"""bfloat16: where it is faster than float32, and how to compute in it cheaply."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from scipy.special import erf

_CPU_FLAGS = Path("/proc/cpuinfo")
_GELU_RANGE, _GELU_TERMS = 4.0, 8


def has_bfloat16() -> bool:
    """Whether JAX multiplies bfloat16 matrices in hardware on this host's devices."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return (
            jax.__version_info__ >= (0, 10)  # The first whose CPU kernels were measured.
            and _CPU_FLAGS.exists()
            and "avx512_bf16" in _CPU_FLAGS.read_text().split()
        )
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]  # NVIDIA's, as "8.6".
    return device.platform == "tpu" or (major.isdigit() and int(major) >= 8)


def round_to(x: Array, dtype: DTypeLike) -> Array:
    """`x.astype(dtype)`, but on a CPU, ties round to bfloat16 away from zero, with no gradient.

    XLA's conversion there takes several more instructions, for ties and for NaN's payload.
    """
    if not (x.dtype == jnp.float32 and dtype == jnp.bfloat16):
        return x.astype(dtype)
    return jax.lax.platform_dependent(x, cpu=_round_by_bits, default=lambda x: x.astype(dtype))


def _round_by_bits(x: Array) -> Array:
    bits = (jax.lax.bitcast_convert_type(x, jnp.uint32) + 0x8000) >> 16
    return jax.lax.bitcast_convert_type(bits.astype(jnp.uint16), jnp.bfloat16)


def gelu(x: Array, dtype: DTypeLike, tanh: bool) -> Array:
    """GELU, x Phi(x), or its `tanh` form, as accurately as an operand in `dtype` needs.

    For bfloat16, Phi is a polynomial, which a CPU computes in a third of the time.
    """
    if dtype == jnp.float32:
        # The exact `jax.nn.gelu` goes through erfc, which costs several times as much on a CPU.
        return jax.nn.gelu(x) if tanh else x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2
    clipped = jnp.clip(x / _GELU_RANGE, -1, 1)
    *lower, highest = _gelu_coefficients(tanh)
    total: Array | float = highest
    for coefficient in reversed(lower):
        total = total * clipped**2 + coefficient
    return x * (0.5 + clipped * total)


@functools.cache
def _gelu_coefficients(tanh: bool) -> list[float]:
    """P, lowest power first, such that Phi(4u) = 1/2 + u P(u^2) on [-1, 1].

    It is a least-squares fit of x Phi(x), and exactly 0 and 1 at the ends, as x can be large.
    """
    u = np.cos(np.linspace(0, np.pi / 2, 200))
    x = _GELU_RANGE * u
    odd = np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)) if tanh else erf(x * 0.5**0.5)
    powers = u[:, None] ** np.arange(3, 2 * _GELU_TERMS, 2) - u[:, None]  # All are 0 at u = 1.
    fitted = np.linalg.lstsq(x[:, None] * powers, x * (odd - u) / 2)[0]
    return [float(0.5 - fitted.sum()), *fitted.tolist()]
