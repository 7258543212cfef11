"""The words that name each object: a table that users can replace."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pgm_gaze.io.model_schema import VOCABULARY_ENTRY
from pgm_gaze.io.tables import read_table
from pgm_gaze.io.text_files import PathLike

CLIP_ART = Path(__file__).with_name("vocabulary.csv")
COCO = Path(__file__).with_name("coco_vocabulary.csv")

POSSESSIVE = "'s"

# Punctuation and the possessive ending are tokens, so that no phrase matches across them.
_TOKEN = re.compile(r"[^\W_]+(?:'(?!(?:s|d|m|ll|re|ve)\b)[^\W_]+)*|'s\b|[.,;:!?]")
_IRREGULAR_PLURALS = {
    "child": "children",
    "foot": "feet",
    "goose": "geese",
    "mouse": "mice",
    "person": "people",
    "tooth": "teeth",
}


class VocabularyEntry(NamedTuple):
    """The phrases for one object. Each field but `name` lists phrases, separated by ``|``."""

    name: str
    words: str = ""  # singular: one that matches several objects in a scene is split among them
    plurals: str = ""  # mention every object that they match
    loose: str = ""  # match only if they match no other object of the scene more closely
    pronouns: str = ""  # ignored once the sentence has mentioned the object


Vocabulary = tuple[VocabularyEntry, ...]
Phrase = tuple[str, ...]  # tokens


def read_vocabulary(path: PathLike = CLIP_ART) -> Vocabulary:
    """Read the table of phrases that name each object.

    Parameters
    ----------
    path : path-like, default the clip-art vocabulary
        A table with the column `name`, and optionally `words`, `plurals`, `loose` and `pronouns`.

    Returns
    -------
    tuple of VocabularyEntry
        One named tuple for each row.

    Examples
    --------
    >>> read_vocabulary()[0].name
    'Mike'
    """
    return _read_builtin_entries(path) if path in (CLIP_ART, COCO) else _read_entries(path)


def _read_entries(path: PathLike) -> Vocabulary:
    table = read_table(path, {"name": "text"}, dict.fromkeys(VOCABULARY_ENTRY[1:], "text"))
    return tuple(VocabularyEntry(**row) for row in table.to_dict("records"))


_read_builtin_entries = cache(_read_entries)


def tokenize_text(text: str) -> list[str]:
    """Split `text` into case-folded words, possessive endings and punctuation marks."""
    return _TOKEN.findall(text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def parse_phrases(field: str) -> list[Phrase]:
    """Split a field of a `VocabularyEntry` into tokenized phrases."""
    return [tuple(tokens) for part in re.split("[|,;]", field) if (tokens := tokenize_text(part))]


def generate_plurals(phrase: Phrase) -> list[Phrase]:
    """Return the candidate English plurals of `phrase`. A non-word among them never matches."""
    word = phrase[-1]
    forms = [word + "es" if word.endswith(("s", "x", "z", "ch", "sh")) else word + "s"]
    for ending, plural in [("y", "ies"), ("fe", "ves"), ("f", "ves"), ("o", "oes"), ("man", "men")]:
        if word.endswith(ending):
            forms.append(word.removesuffix(ending) + plural)
    if word in _IRREGULAR_PLURALS:
        forms.append(_IRREGULAR_PLURALS[word])
    return [(*phrase[:-1], form) for form in forms]
