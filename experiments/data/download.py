"""Checked downloads into the user's cache."""

from pathlib import Path

import pooch

from ..errors import RunError


def fetch(url: str, checksum: str, advice: str) -> Path:
    """The cached copy of a file. `advice` tells a user without a network what to do instead."""
    cache = pooch.os_cache("tinygrad_oni")
    try:
        return Path(pooch.retrieve(url, checksum, fname=url.rpartition("/")[2], path=cache))
    except ValueError:
        raise RunError(f"the download of {url} does not have the published checksum. {advice}") from None
    except OSError as error:
        raise RunError(
            f"cannot download {url} into {cache} ({error.strerror or type(error).__name__}). {advice}"
        ) from None
