"""The progress bar of a verbose fit, on standard error."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from fastlr.solvers.progress import FINEST_GAP, Step


@contextlib.contextmanager
def gap_bar(tol: float, n_models: int, is_shown: bool) -> Iterator[Callable[[Step], None] | None]:
    """Yield a callback for each step. The bar fills as the gap falls from 1 to `tol`, on a log scale."""
    if not is_shown:
        yield None
        return
    from tqdm.auto import tqdm

    done, lock = [0.0] * n_models, threading.Lock()
    target = math.log(min(max(tol, FINEST_GAP), 0.5))
    with tqdm(
        total=100, desc="fitting", bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    ) as bar:

        def show(step: Step) -> None:
            with lock:
                done[step.model] = max(
                    done[step.model], min(1.0, math.log(max(step.gap, FINEST_GAP)) / target)
                )
                bar.set_postfix_str(f"{step.solver}, gap {step.gap:.1e}", refresh=False)
                bar.update(int(100 * sum(done) / n_models) - bar.n)

        yield show


@contextlib.contextmanager
def count_bar(n_fits: int, is_shown: bool) -> Iterator[Callable[[], None]]:
    """Yield a callback for each finished fit, which any thread may call."""
    if not is_shown:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    lock = threading.Lock()
    with tqdm(total=n_fits, desc="fitting", unit="fit") as bar:

        def advance() -> None:
            with lock:
                bar.update()

        yield advance
