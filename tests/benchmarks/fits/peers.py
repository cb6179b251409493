"""Whole fits as a Python user would run them. It leaves their data in FOLDER for Stepwell.

Usage: peers.py FOLDER ROWS
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy.optimize import curve_fit
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDRegressor
from sklearn.metrics import log_loss
from timing import median_seconds, report

warnings.simplefilter("ignore")
folder, rows = Path(sys.argv[1]), int(sys.argv[2])
random = np.random.default_rng(0)
features = random.standard_normal((rows, 32))
target = features @ random.standard_normal(32) + random.standard_normal(rows)
time = random.uniform(0, 4, rows)
decay = 2.5 * np.exp(-1.3 * time) + 0.5 + 0.1 * random.standard_normal(rows)

columns = {f"x{i}": features[:, i] for i in range(32)} | {"target": target}
np.savez(folder / "columns.npz", **columns, time=time, decay=decay)
rounded = pa.table({name: values.round(6) for name, values in columns.items()})
pyarrow.csv.write_csv(rounded, folder / "data.csv")


def numpy_descent(batch, epochs=1):
    weights, bias = np.zeros(32), 0.0
    for start in list(range(0, rows, batch)) * epochs:
        block = features[start : start + batch]
        error = target[start : start + batch] - (block @ weights + bias)
        weights += 0.02 / len(block) * (error @ block)
        bias += 0.02 * error.mean()
    return weights, bias


def step_and_loss():
    weights, bias = numpy_descent(rows)
    error = target - (features @ weights + bias)
    return error @ error / rows


def sgd_epoch():
    SGDRegressor(max_iter=1, tol=None, penalty=None, learning_rate="constant").fit(features, target)


def logistic():
    return LogisticRegression(C=np.inf).fit(features, target > 0)


def curve():
    curve_fit(lambda x, a, b, c: a * np.exp(-b * x) + c, time, decay)


def file_to_answer():
    frame = pd.read_csv(folder / "data.csv", engine="pyarrow")
    LinearRegression().fit(frame.drop(columns="target"), frame["target"])


for peer, job, work in [
    ("scikit-learn", "shuffled", sgd_epoch),
    ("NumPy", "batches", lambda: numpy_descent(32)),
    ("NumPy", "one step", lambda: numpy_descent(rows)),
    ("NumPy", "step and loss", step_and_loss),
    ("NumPy", "twenty steps", lambda: numpy_descent(rows, 20)),
    ("scikit-learn", "least squares", lambda: LinearRegression().fit(features, target)),
    ("scikit-learn", "logistic", logistic),
    ("SciPy", "curve", curve),
    ("pandas, pyarrow, scikit-learn", "file", file_to_answer),
]:
    report(peer, job, rows, median_seconds(work, budget=0.5))
(folder / "logistic-loss").write_text(
    repr(log_loss(target > 0, logistic().predict_proba(features)))
)
