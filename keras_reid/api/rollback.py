"""Going back to an earlier exported version. No TensorFlow is imported."""

from pathlib import Path
from typing import Any

from keras_reid.exporting.versions import roll_back
from keras_reid.settings.commands import Served
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath


@takes(Served)
def rollback(serving: StrPath, **values: Any) -> Path:
    """Withdraw the served version, or every one after `version`.

    Returns:
        The folder of the version that is served now.
    """
    return roll_back(check(Served, values, {"serving": serving}))
