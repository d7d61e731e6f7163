"""`exp` and `log` from IEEE arithmetic alone, to 1e-12.

The system's versions differ in their last bit between CPUs and C libraries, and a replay must not.
"""

import numpy as np

from worker.numeric import inner

_LN2 = 0.6931471805599453
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inner
def exp(x: float) -> float:
    """e to the x, with x held within ±700."""
    x = min(max(x, -700.0), 700.0)
    twos = np.floor(x * (1 / _LN2) + 0.5)
    r = x - twos * _LN2
    r2 = r * r
    even = 1 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 * (1 / 3628800)))))
    odd = 1 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880))))
    scale: float = np.int64((np.int64(twos) + 1023) << 52).view(np.float64)
    return float((even + r * odd) * scale)


@inner
def log(x: float) -> float:
    """The natural logarithm of a positive, normal x."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11 + z * (1 / 13))))))
    return float(twos * _LN2 + 2 * s * series)


@inner
def sigmoid(x: float) -> float:
    return 1 / (1 + exp(-x))


@inner
def six_places(x: float) -> float:
    return float(np.rint(x * 1e6) / 1e6)
