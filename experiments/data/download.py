"""Checked downloads into the user's cache."""

from pathlib import Path
from typing import Any

import pooch

from ..errors import RunError


def fetch(url: str, checksum: str, advice: str) -> Path:
    """The cached copy of a file. `advice` tells a user without a network what to do instead."""
    cache = pooch.os_cache("tinygrad_oni")

    def download(*arguments: Any) -> None:
        try:
            pooch.HTTPDownloader()(*arguments)
        except ValueError as error:  # as for a malformed proxy address, whose text may hold a password
            raise RunError(
                f"cannot download {url} ({type(error).__name__}): check the proxy settings. {advice}"
            ) from None

    try:
        return Path(pooch.retrieve(url, checksum, fname=url.rpartition("/")[2], path=cache, downloader=download))
    except ValueError:
        raise RunError(f"the download of {url} does not have the published checksum. {advice}") from None
    except OSError as error:
        raise RunError(
            f"cannot download {url} into {cache} ({error.strerror or type(error).__name__}). {advice}"
        ) from None
