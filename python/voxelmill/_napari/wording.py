"""Messages in a panel's words.

The engine names an option as Python and the command do. A panel has a label for it instead.
"""

import logging
import re
from collections.abc import Mapping

from .._errors import Error

# A word that is part of a path, of a file's name or of a quotation stays as it is.
_MENTION = re.compile(
    r"""(?<![\w/\\."-])(?:
        (?P<both>\w+)(?:\ to\ open\ or\ lazy)?\ \(--[a-z-]+\)
      | (?P<keyword>\w+)=(?:True|"(?P<value>\w+)")?(?:,?\ or\ --[a-z-]+(?(value)\ (?P=value)))?
      | --(?P<flag>[a-z-]+)(?:\ \w+=PATH)?
      | (?P<subject>\w+)(?=\ must\b)
      | (?:^|(?<=:\ ))(?P<opening>\w+)(?=:|\ (?:needs|has|names)\b)
      | (?:(?<=\bunless\ )|(?<=\bset\ )|(?<=\bleave\ )|(?<=\buse\ ))(?P<object>\w+)
      | (?P<word>[a-z0-9]+(?:_[a-z0-9]+)+|true|false)
    )(?![\w/\\-]|\.\w)""",
    re.VERBOSE,
)
# Panels always keep what an earlier run finished, so they have no field for that.
_RESUMING = re.compile(r" (with )?--resume\b")
_ANSWERS = {"true": "yes", "false": "no"}


def message_of(error: Exception) -> str:
    """Give an error's message. One that nobody foresaw is logged too."""
    if isinstance(error, Error | OSError):
        return str(error)
    logging.getLogger("voxelmill").error("The napari plugin failed.", exc_info=error)
    return f"{type(error).__name__}: {error}"


def reworded(message: str, labels: Mapping[str, str]) -> str:
    """Replace the names of options and operations by their `labels`."""

    def replace(found: re.Match[str]) -> str:
        name = next(filter(None, found.groups())).replace("-", "_")
        if name not in labels:
            return found["both"] or _ANSWERS.get(name, found[0])
        value = f": {found['value']}" if found["value"] else ""
        return f"“{labels[name]}”{value}"

    return _RESUMING.sub("", _MENTION.sub(replace, message))
