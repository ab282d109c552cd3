"""The codes that `task.language` takes, the tokeniser of each, and the language that some texts are in."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex

ENGLISH = "en"
ANY_SPACED = "xx"
ANY = "xx-chars"
"""Names the tokeniser that is `xx` for scripts with spaces, and cuts the others into characters."""
SPACELESS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
SAMPLE = 500
"""At most this many texts are looked at, and this many characters of each."""
_SEGMENTED = ("zh", "ja", "th")
"""The languages without spaces that spaCy can split."""
_NOTABLE = 0.1
"""A script or a language counts from this share of the sample."""
_CONFIDENT = 0.5


def check_language(code: str) -> str:
    """Return a code that spaCy knows or ISO 639 has. For anything else, raise ValueError with the likeliest one."""
    if code in (ENGLISH, ANY) or _spacy_class(code):
        return code
    meant = _meant(code)
    if meant == code:
        return code
    advice = f"Did you mean {meant!r}?" if meant else f"Give one such as en, de or zh, or {ANY} for any language."
    raise ValueError(f"{code!r} is not a language code. {advice}")


def _spacy_class(code: str) -> Any:
    from spacy.util import get_lang_class

    if regex.fullmatch(r"[\w-]+", code):
        with suppress(ImportError, AttributeError):
            return get_lang_class(code)
    return None


def _meant(text: str) -> str | None:
    """Return the plain code of a tag such as zh-CN, of a language's name, or of a country's main language."""
    from langcodes import Language, find, tag_is_valid

    if tag_is_valid(text):
        return Language.get(text).prefer_macrolanguage().language
    if len(text) == 2 and tag_is_valid(f"und-{text}"):
        return Language.get(f"und-{text}").maximize().language
    with suppress(LookupError, ValueError):
        return find(text).prefer_macrolanguage().language
    return None


@cache
def tokeniser_of(language: str) -> str:
    """Return the language itself if spaCy can tokenise it on this machine, and otherwise the tokeniser for any."""
    if language == ENGLISH:
        return language
    if rules := _spacy_class(language):
        with suppress(ImportError):
            rules()  # which imports the language's segmenter, if it has one
            return language
    return ANY


def sample_of(texts: Sequence[Any]) -> list[str]:
    """Return the starts of some texts, taken evenly from all."""
    return [str(texts[number])[:SAMPLE] for number in range(0, len(texts), -(-len(texts) // SAMPLE) or 1)]


def _share(script: str, sample: list[str]) -> float:
    """Return the share of texts in which most letters are of a script."""
    return sum(2 * len(regex.findall(script, text)) > len(regex.findall(r"\p{L}", text)) for text in sample) / len(
        sample
    )


def language_notes(language: str, texts: Sequence[Any]) -> list[str]:
    """Warn where the tokeniser does not suit the texts' script, or is not the language's own."""
    if language != ANY and tokeniser_of(language) == ANY:
        return [
            f"spaCy has no tokeniser for {language!r} here, so texts are cut at spaces and punctuation, and a script "
            "without spaces into characters."
        ]
    sample = sample_of(texts)
    if not (misfit := script_misfit(language, sample)):
        return []
    found = detect(sample)
    return [
        f"task.language is {language}, but {misfit}. They look like {found.name}: "
        f"set `language: {found.code}`, and use vectors or an encoder that know it."
    ]


def script_misfit(language: str, sample: list[str]) -> str | None:
    """Say how the script of some texts does not suit a language's tokeniser, or return None if it does."""
    splits_any = language == ANY or (language != ENGLISH and _spacy_class(language).lang in _SEGMENTED)
    if not splits_any and (share := _share(SPACELESS, sample)) >= _NOTABLE:
        fault = "a script without spaces, so whole phrases become single tokens and coverage means nothing"
    elif language == ENGLISH and (share := _share(r"[^\P{L}\p{Latin}]", sample)) >= 0.5:
        fault = "another script than English"
    else:
        return None
    return f"{share:.0%} of the texts are in {fault}"


@dataclass(frozen=True)
class Detected:
    code: str
    """The value for `task.language`."""
    name: str


def detect(texts: Sequence[Any]) -> Detected:
    """Tell the language of some texts. Where that cannot be told, as of codes and numbers, it is English."""
    from langcodes import Language

    sample = sample_of(texts)
    codes = _languages_in(sample)
    name = " and ".join(Language.get(code).display_name() for code in codes) or "several languages"
    if _share(SPACELESS, sample) >= _NOTABLE and (len(codes) != 1 or codes[0] not in _SEGMENTED):
        return Detected(ANY, name)
    return Detected(codes[0] if len(codes) == 1 else ANY_SPACED, name)


def _languages_in(sample: list[str]) -> list[str]:
    """Return the languages that have a notable share of the texts, the commonest first."""
    classify = _identifier().classify
    votes = Counter(code for code, confidence in map(classify, sample) if confidence > _CONFIDENT and code != "zxx")
    if votes.total() < len(sample) / 4:  # the texts are too short to tell one by one
        code, confidence = classify(" ".join(sample))
        return [code if confidence > _CONFIDENT and code != "zxx" else ENGLISH]
    codes = [code for code, count in votes.most_common() if count >= _NOTABLE * votes.total()]
    return codes if sum(votes[code] for code in codes) >= 0.75 * votes.total() else []


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # The longer codes are of dialects and creoles, which draw short texts away from their neighbours. zxx is none.
    identifier.set_languages([code for code in identifier.labels if len(code) == 2 or code == "zxx"])
    return identifier
