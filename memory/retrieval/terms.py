"""Turns text into search terms, the same way for both databases. It imports no Django.

Neither database can split Chinese or Japanese into words, so such text is indexed as overlapping
pairs of characters. A Han character is a term by itself too, because many words have only one.
"""

import re
import unicodedata
from functools import lru_cache

MAX_TERM_CHARACTERS = 40
MAX_QUERY_TERMS = 32

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED = f"{_HAN}\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7a3\u0e01-\u0e4e"
# Indic scripts write vowels as marks, which \w leaves out.
_RUN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0971-\u0dff])+")
_ONE_HAN = re.compile(f"[{_HAN}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_FILLERS = frozenset(
    """a about an and any are as at be been but by can could d did do does for from had has have he
    her his how i if in into is it its ll m me my of on or our please re s she should so t than that
    the their them then there these they this those to us ve was we were what when where which who
    why will with would you your""".split()  # noqa: SIM905
)


def terms_of(text: str) -> list[str]:
    """Every term of a text, repeats included. No term holds a space, a quote or an underscore."""
    found: list[str] = []
    for match in _RUN.finditer(unicodedata.normalize("NFKC", text).casefold()):
        run = match[0]
        if match[1]:
            found += [run[at : at + 2] for at in range(len(run) - 1)]
            found += _ONE_HAN.findall(run) if len(run) > 1 else [run]
        elif run not in _FILLERS:
            found.append(_stem(run[:MAX_TERM_CHARACTERS]))
    return found


def query_terms(text: str) -> list[str]:
    """Distinct terms. Of a long message, those at both ends, where its question usually is."""
    ends = text if len(text) <= 2000 else f"{text[:1000]} {text[-1000:]}"
    terms = [*dict.fromkeys(terms_of(ends))]
    if len(terms) > MAX_QUERY_TERMS:
        terms = [term for term in terms if not _ONE_HAN.fullmatch(term)] or terms
    half = MAX_QUERY_TERMS // 2
    return terms if len(terms) <= MAX_QUERY_TERMS else terms[:half] + terms[-half:]


@lru_cache(50_000)
def _stem(word: str) -> str:
    import snowballstemmer

    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    # A stemmer keeps state, so threads cannot share one.
    return snowballstemmer.stemmer("english").stemWord(plain) if plain.isascii() else plain
