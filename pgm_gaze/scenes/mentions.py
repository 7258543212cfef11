"""Match the phrases of each sentence to the objects of its scene."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Ints
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.vocabulary import (
    POSSESSIVE,
    Phrase,
    Vocabulary,
    generate_plurals,
    parse_phrases,
    tokenize_text,
)

Match = tuple[int, bool]  # a rank, and whether the phrase is a plural
Referents = list[tuple[int, float]]  # of one phrase: object index within the scene, membership

MAX_SETS_PER_SENTENCE = 1000

# The ranks of a match. A phrase refers only to the objects with the lowest rank in the scene.
EXACT_NAME, SYNONYM, LOOSE = range(3)


class MentionSets(NamedTuple):
    """The sets of objects that each sentence may mention: several if a word is ambiguous."""

    sets: sparse.csr_array  # (n_sets, n_objects), binary
    offsets: Ints  # (n_sentences + 1,): the first row of `sets` of each sentence


def compute_memberships(scenes: Scenes, vocabulary: Vocabulary) -> sparse.csr_array:
    """Compute each object's membership in each sentence. The result is cached on `scenes`.

    Parameters
    ----------
    scenes : Scenes
    vocabulary : tuple of VocabularyEntry

    Returns
    -------
    csr_array of shape (n_sentences, n_objects)
        1 where a phrase refers to the object; 1 / k where a singular phrase matches k objects.
    """
    if vocabulary not in scenes.membership_cache:
        memberships: list[float] = []
        objects: list[int] = []
        row_offsets = [0]
        for object_offset, phrases in _match_sentences(scenes, vocabulary):
            max_memberships = dict(sorted(chain.from_iterable(phrases)))
            objects += [object_offset + index for index in max_memberships]
            memberships += max_memberships.values()
            row_offsets.append(len(objects))
        shape = len(scenes.sentences), len(scenes.objects)
        scenes.membership_cache[vocabulary] = sparse.csr_array(
            (memberships, objects, row_offsets), shape=shape, dtype=float
        )
    return scenes.membership_cache[vocabulary]


def enumerate_mention_sets(scenes: Scenes, vocabulary: Vocabulary) -> MentionSets:
    """List the distinct sets that result from resolving each ambiguous phrase to one object.

    Parameters
    ----------
    scenes : Scenes
    vocabulary : tuple of VocabularyEntry

    Returns
    -------
    MentionSets
        From 1 to `MAX_SETS_PER_SENTENCE` sets for each sentence. A set may be empty.
    """
    objects: list[int] = []
    row_offsets, sentence_offsets = [0], [0]
    for object_offset, phrases in _match_sentences(scenes, vocabulary):
        certain = {index for index, membership in chain.from_iterable(phrases) if membership == 1}
        ambiguous = [[index for index, membership in row if membership < 1] for row in phrases]
        choices = islice(product(*filter(None, ambiguous)), MAX_SETS_PER_SENTENCE)
        for mention_set in dict.fromkeys(frozenset(certain.union(choice)) for choice in choices):
            objects += [object_offset + index for index in sorted(mention_set)]
            row_offsets.append(len(objects))
        sentence_offsets.append(len(row_offsets) - 1)
    shape = len(row_offsets) - 1, len(scenes.objects)
    sets = sparse.csr_array((np.ones(len(objects)), objects, row_offsets), shape)
    return MentionSets(sets, np.array(sentence_offsets))


class Lexicon:
    """An inverted index from phrases to object names, which are coded as indices into `names`."""

    def __init__(self, vocabulary: Vocabulary, names: list[str]) -> None:
        self.matches: dict[Phrase, dict[int, Match]] = defaultdict(dict)
        self.antecedents: dict[Phrase, set[int]] = defaultdict(set)  # of each pronoun
        self.vocabulary_phrases: set[Phrase] = set()
        name_codes: dict[Phrase, list[int]] = defaultdict(list)
        for code, name in enumerate(names):
            if tokens := tuple(tokenize_text(name)):
                name_codes[tokens].append(code)
                self._add_phrases([tokens], [code], EXACT_NAME)
        self.entry_names = {tuple(tokenize_text(entry.name)) for entry in vocabulary}
        for entry in vocabulary:
            tokens = tuple(tokenize_text(entry.name))
            codes = name_codes.get(tokens, [])
            self.vocabulary_phrases.update(
                self._add_phrases([tokens] if tokens else [], codes, EXACT_NAME),
                self._add_phrases(parse_phrases(entry.words), codes, SYNONYM),
                self._add_phrases(parse_phrases(entry.plurals), codes, SYNONYM, is_plural=True),
                self._add_phrases(parse_phrases(entry.loose), codes, LOOSE),
            )
            for pronoun in parse_phrases(entry.pronouns):
                self.antecedents[pronoun].update(codes)
        self.out_of_vocabulary = {
            code for tokens in name_codes.keys() - self.entry_names for code in name_codes[tokens]
        }

        lengths = defaultdict(set)  # of the phrases that start with each token
        for phrase in self.matches:
            lengths[phrase[0]].add(len(phrase))
        self.lengths = {token: sorted(values, reverse=True) for token, values in lengths.items()}

    def _add_phrases(
        self, phrases: list[Phrase], codes: list[int], rank: int, is_plural: bool = False
    ) -> list[Phrase]:
        """Index `phrases` with their possessive and plural forms, and return all those forms."""
        phrases = phrases + [(p[0], POSSESSIVE, p[1]) for p in phrases if len(p) == 2]  # chef's hat
        forms = dict.fromkeys(phrases, (rank, is_plural))
        for phrase in [] if is_plural else phrases:
            for form in generate_plurals(phrase):
                forms.setdefault(form, (rank, True))
        for form, match in forms.items():
            matches = self.matches[form]
            for code in codes:
                matches[code] = min(match, matches.get(code, match))
        return list(forms)

    def find_phrases(self, sentence: str, codes: list[int]) -> Iterator[Phrase]:
        """Yield the phrases that match an object of a scene with the name `codes`.

        Matching is left to right and longest first, so "hot dog" does not also match "dog". A
        vocabulary phrase that matches nothing in the scene masks its tokens, except from
        out-of-vocabulary objects: "red bottle" is ketchup, but matches a bottle if there is none.
        """
        tokens, consumed_end, masked_end = tokenize_text(sentence), 0, 0
        for start, token in enumerate(tokens):
            if token not in self.lengths or start < consumed_end:
                continue
            for length in self.lengths[token]:
                phrase = tuple(tokens[start : start + length])
                if phrase not in self.matches:
                    continue
                candidates = (
                    codes if start >= masked_end else self.out_of_vocabulary.intersection(codes)
                )
                if not self.matches[phrase].keys().isdisjoint(candidates):
                    yield phrase
                    consumed_end = start + len(phrase)
                    break
                if start >= masked_end and phrase in self.vocabulary_phrases:
                    masked_end = start + len(phrase)
                    if phrase in self.entry_names:  # "apple tree" may match a tree, not an apple
                        consumed_end = masked_end - 1
                        break

    def find_referents(self, phrase: Phrase, codes: list[int]) -> Referents:
        """Return the objects that `phrase` refers to in a scene with the name `codes`."""
        matches = self.matches[phrase]
        candidates = [(index, matches[code]) for index, code in enumerate(codes) if code in matches]
        if len(candidates) > 1:
            best_rank = min(rank for _, (rank, _) in candidates)
            candidates = [(index, match) for index, match in candidates if match[0] == best_rank]
        return [
            (index, 1.0 if is_plural else 1 / len(candidates))
            for index, (_, is_plural) in candidates
        ]


def _match_sentences(
    scenes: Scenes, vocabulary: Vocabulary
) -> Iterator[tuple[int, list[Referents]]]:
    """Yield for each sentence its scene's object offset and the referents of its phrases."""
    name_codes, names = scenes.get_codes("name")
    lexicon, all_codes = Lexicon(vocabulary, names), name_codes.tolist()
    sentences = scenes.sentences["sentence"].astype(str).tolist()
    for (object_offset, object_end), sentence_range in zip(
        pairwise(scenes.object_offsets.tolist()),
        pairwise(scenes.sentence_offsets.tolist()),
        strict=True,
    ):
        codes = all_codes[object_offset:object_end]
        referents: dict[Phrase, Referents] = {}
        for sentence in sentences[slice(*sentence_range)]:
            phrases: list[Referents] = []
            for phrase in lexicon.find_phrases(sentence, codes):
                antecedents = lexicon.antecedents.get(phrase)
                if antecedents and any(codes[index] in antecedents for index, _ in chain(*phrases)):
                    continue
                if phrase not in referents:
                    referents[phrase] = lexicon.find_referents(phrase, codes)
                phrases.append(referents[phrase])
            yield object_offset, phrases
