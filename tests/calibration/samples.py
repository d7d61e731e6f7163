"""Generated judged rows."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def judged(draw, least=5):
    """Scores with many ties, `least` labels or more of each class, and weights over six decades."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.integers(20, 400))
    score = rng.random(rows).round(draw(st.integers(1, 6)))
    productive = rng.random(rows) < score ** draw(st.integers(1, 4))
    productive[: 2 * least] = np.arange(2 * least) % 2
    return score, productive, 10 ** (rng.uniform(-1, 1, rows) * draw(st.sampled_from([0, 1, 3])))
