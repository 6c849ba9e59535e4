"""Small audits of given attributions, for the tests of what is done with an audit."""

import numpy as np
import pandas as pd

import xaicore

AWKWARD = [
    "=SUM(A1)",
    "<img src=x onerror=alert(1)>",
    "a,b",
    "'quoted",
    "![x](http://127.0.0.1/x)",
    "叶",
]


def scored(noise=0.5, *, rows=80, seed=0, ratings_seed=0):
    ratings = np.random.default_rng(ratings_seed).integers(-3, 4, (rows, len(AWKWARD)))
    values = ratings + np.random.default_rng([seed, 1]).normal(0, noise, ratings.shape)
    ids = ["007", "NA", "-1", "=x", *map(str, range(100, 96 + rows))][:rows]
    given, rated = (pd.DataFrame(v, columns=AWKWARD).assign(id=ids) for v in (values, ratings))
    labels = np.where(np.arange(rows) % 2, "GO", "<b>STOP</b>")
    return xaicore.score_attributions(given, rated.assign(truth=labels), label="truth")
