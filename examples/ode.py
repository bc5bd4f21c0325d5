"""Finds the four rates of a predator-prey model from noisy counts, by differentiating through the equation's solver.

Needs the `examples` extra.
"""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pictures import picture_path
from tqdm import trange

import tensorflow_hs as hs

NAMES = ["birth of prey", "predation", "growth of predators", "death of predators"]
TRUE_RATES, GUESS, START = np.array([1.5, 1.0, 0.5, 1.2]), np.ones(4), np.array([4.0, 1.0])
DT, STEPS, EVERY, ROUNDS = 0.05, 200, 5, 500
TIMES = DT * np.arange(1, STEPS + 1)
COUNTED = slice(EVERY - 1, None, EVERY)


def slope(animals: hs.Tensor, rates: hs.Tensor) -> hs.Tensor:
    """The Lotka-Volterra equations."""
    prey, predators = animals[0], animals[1]
    return hs.stack([prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])])


def solve(rates: hs.Tensor) -> hs.Tensor:
    """The numbers of prey and predators at each of `TIMES`. The loop is one node, however many steps it takes."""

    def runge_kutta(now: hs.Tensor, _: None) -> tuple[hs.Tensor, hs.Tensor]:
        a = slope(now, rates)
        b = slope(now + DT / 2 * a, rates)
        c = slope(now + DT / 2 * b, rates)
        d = slope(now + DT * c, rates)
        after = now + DT / 6 * (a + 2 * b + 2 * c + d)
        return after, after

    return hs.scan(runge_kutta, START, length=STEPS)[1]


@hs.Session.do
def fit(counts: NDArray[np.float64]) -> hs.SessionDo[NDArray[np.float64]]:
    """The rates are learned as logarithms, so that they stay positive."""
    logarithms = yield from hs.initialized_variable(np.log(GUESS))
    rates = hs.exp(hs.read_value(logarithms))
    loss = hs.reduce_mean(hs.square(hs.log(solve(rates)[COUNTED] / counts)))
    step = yield from hs.minimize_with(hs.adam(hs.schedules.cosine(0.05, ROUNDS), beta2=0.9), loss, [logarithms])
    for _ in (progress := trange(ROUNDS, desc="training", unit="step")):
        value, _ = yield from hs.run((loss, step))
        progress.set_postfix(loss=f"{value:.4f}", refresh=False)
    found: NDArray[np.float64] = yield from hs.run(rates)
    return found


def draw(counts: NDArray[np.float64], guessed: NDArray[np.float64], fitted: NDArray[np.float64]) -> Figure:
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    for at, (axes, animal, colour) in enumerate(zip(panels, ["prey", "predators"], ["#0072b2", "#d55e00"])):
        axes.plot(TIMES[COUNTED], counts[:, at], "o", color="black", markersize=4, label="counted")
        axes.plot(TIMES, guessed[:, at], ":", color=colour, label="first guess")
        axes.plot(TIMES, fitted[:, at], color=colour, label="fitted")
        axes.set(ylabel=animal, ylim=(0, None))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    panels[-1].set_xlabel("time")
    figure.suptitle("A differential equation, fitted through its solver")
    return figure


def main() -> None:
    path = picture_path(__doc__, "ode.png")
    solved = hs.function(solve)  # a function of arrays
    truth = solved(TRUE_RATES)[COUNTED]
    counts = truth * np.random.default_rng(0).lognormal(0, 0.1, truth.shape)
    rates = hs.run_session(fit(counts))
    draw(counts, solved(GUESS), solved(rates)).savefig(path)
    print(f"picture: {path}")
    for name, true, found in zip(NAMES, TRUE_RATES, rates):
        print(f"{name} (truly {true}): {found:.3f}")


if __name__ == "__main__":
    main()
