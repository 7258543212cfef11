"""Progress bars and notes. Both go to standard error, so standard output has only results."""

import logging
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache
from typing import NoReturn

from tqdm import tqdm

# True in a worker, whose progress bars would overwrite those of the main process.
is_quiet = ContextVar("is_quiet", default=False)


def track_progress[Item](items: Iterable[Item], description: str) -> Iterable[Item]:
    """Iterate with a progress bar, which appears on a terminal after one second.

    Parameters
    ----------
    items : iterable
    description : str
        The bar's label.

    Returns
    -------
    iterable
        The same items.
    """
    return tqdm(items, desc=description, delay=1, leave=False, disable=is_quiet.get() or None)


def create_progress_bar(description: str) -> tqdm[NoReturn]:
    """Create a progress bar for an unknown number of steps.

    Parameters
    ----------
    description : str
        The bar's label.

    Returns
    -------
    tqdm
        A context manager. Call its `update` after each step.
    """
    return tqdm(desc=description, delay=1, leave=False, disable=is_quiet.get() or None)


def log_note(message: str) -> None:
    """Log a warning on the logger "pgm_gaze". `log_note_once` skips a repeated message.

    Parameters
    ----------
    message : str
    """
    logging.getLogger("pgm_gaze").warning("Note: %s", message)


log_note_once = cache(log_note)
