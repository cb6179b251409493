"""The cases. Stepwell starts from what the peer starts from, so its times include the upload.

The two sides run in different interpreters, so only a peer's own call imports its library.
"""

import importlib
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import BIN


class Case(NamedTuple):
    ours: Callable  # Given a client, it returns the call to time.
    peer: str
    theirs: Callable


def fitting(*arguments, **options):
    return lambda client: partial(client.fit, *arguments, **options)


def command(*arguments):
    return partial(subprocess.run, [BIN / "stepwell", *arguments], check=True, capture_output=True)


def learn(frame, model="LinearRegression", **options):
    estimator = getattr(importlib.import_module("sklearn.linear_model"), model)(**options)
    return estimator.fit(frame.drop(columns="y"), frame["y"])


def scipy(function, *arguments, **options):
    return getattr(importlib.import_module("scipy.optimize"), function)(*arguments, **options)


def table(rows, width, loss=None):
    """Correlated columns of unequal scale, and a response that suits the loss."""
    random = np.random.default_rng(rows + width)
    x = random.standard_normal((width, rows)) + random.standard_normal(rows) / 2
    f = random.standard_normal(width) @ x / width**0.5
    if loss == "logistic":
        y = f + random.logistic(size=rows) > 0
    else:
        y = random.poisson(np.exp(f / 2)) if loss == "poisson" else f + random.standard_t(3, rows)
    x *= random.uniform(0.5, 3, (width, 1))
    return pd.DataFrame(x.T, columns=[f"x{j}" for j in range(width)], copy=False).assign(y=1.0 * y)


def regression(width, rows, peer=None, **options):
    frame = table(rows, width, options.get("loss"))
    theirs = partial(learn, frame, **peer or {})
    return Case(fitting(frame, "y ~ .", **options), "scikit-learn", theirs)


def ridge(width, rows):
    return regression(width, rows, {"model": "Ridge", "alpha": rows / 10}, l2=0.1)


def with_loss(loss, width, rows):
    newton = {"solver": "newton-cholesky", "tol": 1e-8}
    peers = {
        "logistic": {"model": "LogisticRegression", "C": np.inf, **newton},
        "poisson": {"model": "PoissonRegressor", "alpha": 0, **newton},
        "huber": {"model": "HuberRegressor"},
        "absolute": {"model": "QuantileRegressor", "alpha": 0, "solver": "highs-ipm"},
    }
    return regression(width, rows, peers[loss], loss=loss)


def tall_absolute(rows):
    """Too tall for a linear program."""
    return regression(30, rows, loss="absolute")._replace(peer="scikit-learn's least squares")


def epochs(width, rows):
    peer = {"model": "SGDRegressor", "max_iter": 3, "tol": None, "penalty": None, "eta0": 1e-4}
    return regression(width, rows, peer, optimizer="sgd", lr=1e-4, batch_size=1, epochs=3)


def with_gaps(rows):
    frame = table(rows, 20)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.005)
    return Case(
        lambda client: partial(client.fit, client.upload(frame, expire_after=2), "y ~ ."),
        "pandas, scikit-learn",
        lambda: learn(frame.dropna()),
    )


def over_tcp(data):
    """Sends the columns to new memory, over a bare loopback socket."""
    columns = np.asfortranarray(data).T
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender, receiver = socket.create_connection(listener.getsockname()), listener.accept()[0]
    with sender, receiver, ThreadPoolExecutor() as threads:
        threads.submit(sender.sendall, columns)
        receiver.recv_into(np.empty_like(columns), flags=socket.MSG_WAITALL)


def upload(arrange, rows):
    data = arrange(table(rows, 20))
    return Case(
        lambda client: lambda: client.delete_data(client.upload(data)),
        "a bare socket",
        partial(over_tcp, data),
    )


def peaks(count, rows):
    """A sum of bell curves, from a start that is a little off."""

    def model(x, *p):
        return sum(a * np.exp(-(((x - m) / s) ** 2)) for a, m, s in np.reshape(p, (-1, 3)))

    x, random = np.linspace(0, count + 1, rows), np.random.default_rng(count)
    truth = np.ravel([(random.uniform(1, 3), i + 1, 0.3) for i in range(count)])
    y = model(x, *truth) + 0.05 * random.standard_normal(rows)
    start = truth + random.uniform(-0.08, 0.08, len(truth))
    named = dict(zip([f"{c}{i}" for i in range(count) for c in "ams"], start, strict=True))
    formula = "y ~ " + " + ".join(f"a{i}*exp(-((x-m{i})/s{i})^2)" for i in range(count))
    theirs = partial(scipy, "curve_fit", model, x, y, start)
    return Case(fitting({"x": x, "y": y}, formula, named), "SciPy", theirs)


def curve(right_side, rows):
    """With no start."""
    model = eval(f"lambda x, a, b: {right_side}", {"tanh": np.tanh})
    x = np.linspace(0.1, 3, rows)
    y = model(x, 2, 0.7) + 0.05 * np.random.default_rng(0).standard_normal(rows)
    theirs = partial(scipy, "curve_fit", model, x, y)
    return Case(fitting({"x": x, "y": y}, f"y ~ {right_side}"), "SciPy", theirs)


def ring(count):
    """Springs in a ring, each also held to a place of its own."""
    places = np.sin(np.arange(count)).round(3)
    terms = [f"(x{i}-{place})^4+(x{i}-x{(i + 1) % count})^2" for i, place in enumerate(places)]

    def with_gradient(x):
        off, gap = x - places, x - np.roll(x, -1)
        return (off**4).sum() + gap @ gap, 4 * off**3 + 2 * (gap - np.roll(gap, 1))

    tight = {"jac": True, "method": "L-BFGS-B", "tol": 1e-15}
    theirs = partial(scipy, "minimize", with_gradient, np.ones(count), **tight)
    return Case(lambda client: partial(client.minimize, "+".join(terms)), "SciPy", theirs)


def every_step(steps):
    frame = table(200, 8)
    x, y = frame.drop(columns="y").assign(one=1.0).to_numpy(), frame["y"].to_numpy()

    def descend():
        w, history = np.zeros(9), []
        for _ in range(steps):
            error = x @ w - y
            history.append((w, error @ error / len(y)))
            w = w - 0.02 / len(y) * (error @ x)

    ours = fitting(frame, "y ~ .", optimizer="sgd", lr=0.01, max_steps=steps, history="all")
    return Case(ours, "NumPy", descend)


STYLES = {
    "plain": (str, {"engine": "pyarrow"}),
    "quoted": (
        lambda text: '"' + text.replace(",", '","').replace("\n", '"\r\n"')[:-1],
        {"engine": "pyarrow"},
    ),
    "messy": (
        lambda text: text.replace(",", "; ").replace(".", ","),
        {"sep": ";", "decimal": ",", "skipinitialspace": True},
    ),
}


def csv_file(style, width, rows):
    """The same 3,000 rows, over and over."""
    rewrite, reading = STYLES[style]
    frame = table(3000, width).round(5)
    if style == "messy":
        frame = frame.mask(frame.abs() < 0.05)
    header, body = frame.to_csv(index=False, na_rep="NA").split("\n", 1)
    Path("data.csv").write_text(rewrite(f"{header}\n") + rewrite(body) * max(1, rows // 3000))
    return Case(
        lambda _: command("fit", "data.csv", "y ~ ."),
        "pandas, scikit-learn",
        lambda: learn(pd.read_csv("data.csv", **reading).dropna()),
    )


def plot(rows):
    csv_file("plain", 1, rows)
    fit = ["fit", "data.csv", "y ~ .", "--optimizer", "adam", "--epochs", "200"]
    return Case(lambda _: command(*fit, "--plot", "plot.svg"), "no plot", command(*fit))


CASES = [
    ("Least squares, {} by 2", 50, partial(regression, 2)),
    ("Least squares, {} by 3", 500_000, partial(regression, 3)),
    ("Least squares, {} by 300", 5000, partial(regression, 300)),
    ("Least squares, {} by 1,500", 2000, partial(regression, 1500)),
    ("Ridge, {} by 1,000", 2000, partial(ridge, 1000)),
    ("Ridge, {} by 3,000", 1000, partial(ridge, 3000)),
    ("Logistic, {} by 20", 50_000, partial(with_loss, "logistic", 20)),
    ("Logistic, {} by 400", 5000, partial(with_loss, "logistic", 400)),
    ("Poisson, {} by 20", 50_000, partial(with_loss, "poisson", 20)),
    ("Huber, {} by 20", 50_000, partial(with_loss, "huber", 20)),
    ("Absolute, {} by 20", 3000, partial(with_loss, "absolute", 20)),
    ("Absolute, {} by 30", 100_000, tall_absolute),
    ("Three SGD epochs, {} by 5", 100_000, partial(epochs, 5)),
    ("Three SGD epochs, {} by 500", 4000, partial(epochs, 500)),
    ("Missing values, {} by 20, already uploaded", 100_000, with_gaps),
    ("One peak, {} points", 30, partial(peaks, 1)),
    ("Thirty peaks, {} points", 3000, partial(peaks, 30)),
    ("a*tanh(b*x), {} points", 200_000, partial(curve, "a*tanh(b*x)")),
    ("a*x^b, {} points", 300, partial(curve, "a*x**b")),
    ("Minimize, {} parameters", 600, ring),
    ("A history of {} steps", 20_000, every_step),
    ("Upload a frame, {} by 20", 100_000, partial(upload, pd.DataFrame)),
    ("Upload an array of rows, {} by 20", 100_000, partial(upload, np.ascontiguousarray)),
    ("Command line, {} by 200", 3000, partial(csv_file, "plain", 200)),
    ("Command line, {} by 3", 300_000, partial(csv_file, "plain", 3)),
    ("Command line, quoted, {} by 10", 150_000, partial(csv_file, "quoted", 10)),
    ("Command line, messy, {} by 10", 150_000, partial(csv_file, "messy", 10)),
    ("Command line, a plot of {} rows", 90_000, plot),
]
