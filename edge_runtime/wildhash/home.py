"""Where wildhash keeps what the user has not placed elsewhere."""

import os
from pathlib import Path


def home() -> Path:
    """The folder for bundles, caches and the default library: `WILDHASH_HOME`, or the platform's user data folder."""
    if chosen := os.environ.get("WILDHASH_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("wildhash", appauthor=False)
