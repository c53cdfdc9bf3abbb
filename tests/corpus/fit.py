"""Fits the cost model's weights to timings. The formula is that of work_cycles in work.h."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

SERIAL, RISK = 0, 6  # As in Resource.
# How much a pipeline's common error counts. It does not change which schedule is chosen.
COMMON_ERROR = 0.35
# The pull of each weight's logarithm towards its guess.
PULL = 0.6
# Errors beyond this, as a logarithm, count in proportion rather than squared.
OUTLIER = 0.15


@dataclass
class Model:
    names: list[str]
    resources: Integers
    guesses: Floats
    weights: Floats
    gigahertz: float
    call: float = 0  # What any call takes, in nanoseconds.


@dataclass
class Data:
    """A row of `counts` for each group, and an entry of the rest for each timed schedule."""

    counts: Floats
    owners: Integers
    pipelines: Integers
    nanoseconds: Floats
    runs: Integers  # The weights follow the first one's overall speed, as machines differ in that.


def predict(model: Model, weights: Floats, data: Data) -> tuple[Floats, Floats]:
    """Each schedule's nanoseconds, and their derivatives by each weight's logarithm."""
    terms = data.counts * weights
    is_serial, is_risk = model.resources == SERIAL, model.resources == RISK
    used = terms @ np.eye(RISK + 1)[model.resources]
    is_other = (
        (model.resources != used[:, 1:RISK].argmax(axis=1)[:, None] + 1) & ~is_serial & ~is_risk
    )
    terms = np.where(is_other, weights[0] * terms, terms)
    busy = terms[:, ~is_serial & ~is_risk].sum(axis=1)
    terms[:, is_risk] *= busy[:, None]
    terms[:, ~is_serial & ~is_risk] *= 1 + used[:, RISK:]
    cycles = terms[:, ~is_risk].sum(axis=1)
    terms[:, 0] = np.where(is_other, terms, 0).sum(axis=1)
    slopes = np.zeros((len(data.nanoseconds), len(weights)))
    np.add.at(slopes, data.owners, terms / model.gigahertz)
    return np.bincount(data.owners, cycles / model.gigahertz, len(slopes)) + model.call, slopes


def least_of_each(values: Floats, pipelines: Integers) -> Floats:
    least = np.full(pipelines.max() + 1, np.inf)
    np.minimum.at(least, pipelines, values)
    return least[pipelines]


def centred(values: Floats, shares: Floats, pipelines: Integers) -> Floats:
    """Takes most of each pipeline's mean off its rows."""
    means = np.zeros((pipelines.max() + 1, values.shape[1]))
    np.add.at(means, pipelines, values * shares[:, None])
    means /= np.maximum(np.bincount(pipelines, shares), 1e-9)[:, None]
    result: Floats = values - (1 - COMMON_ERROR) * means[pipelines]
    return result


def fit(model: Model, data: Data, rounds: int = 60) -> Floats:
    """Damped Gauss-Newton steps on the logarithms of weights and times."""
    logs = np.log(model.guesses)
    measured = data.nanoseconds / least_of_each(data.nanoseconds, data.pipelines)
    for _ in range(rounds):
        times, slopes = predict(model, np.exp(logs), data)
        # A schedule matters if it is fast, or is taken to be.
        shares = 1 / np.minimum(measured, times / least_of_each(times, data.pipelines))
        shares *= 10 / np.bincount(data.pipelines, shares)[data.pipelines]
        both = np.column_stack([np.log(times / data.nanoseconds), slopes / times[:, None]])
        for run in set(data.runs) - {0}:
            rows = data.runs == run
            both[rows] -= np.average(both[rows], 0, shares[rows])
        both = centred(both, shares, data.pipelines)
        errors, slopes = both[:, 0], both[:, 1:]
        shares *= np.minimum(1, OUTLIER / np.maximum(abs(errors), 1e-9))
        normal = slopes.T @ (slopes * shares[:, None]) + PULL**2 * np.eye(len(logs))
        gradient = slopes.T @ (errors * shares) + PULL**2 * (logs - np.log(model.guesses))
        logs -= np.clip(np.linalg.solve(normal, gradient) / 2, -0.3, 0.3)
        logs[0] = min(logs[0], 0)
    weights: Floats = np.exp(logs)
    return weights


@dataclass
class Ranking:
    """How well the model orders one pipeline's schedules."""

    regret: float  # The time of its first choice, over the best time.
    pairs: float  # The share that it orders rightly, of the pairs that differ by a tenth.
    error: float  # Its median time, over the measured one.


def rank(predicted: Floats, measured: Floats) -> Ranking:
    slower = measured[:, None] > 1.1 * measured
    right = slower & (predicted[:, None] > predicted)
    return Ranking(
        measured[predicted.argmin()] / measured.min(),
        right.sum() / slower.sum() if slower.any() else 1,
        float(np.median(predicted / measured)),
    )
