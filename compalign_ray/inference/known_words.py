"""List the words that give an exported model grounds for an answer."""

import sys
from collections.abc import Sequence

from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.inference.folder import ExportedModel
from compalign_ray.models.controls.tfidf import TfidfLinear
from compalign_ray.models.student.network import Student
from compalign_ray.models.views import LearnedView
from compalign_ray.vectors.paragraph_vectors import ParagraphVectors


def known_words(networks: Sequence[ExportedModel]) -> dict[str, list[str]]:
    """Return the arguments of the `Lexicon` of a model, given its networks. An ensemble has several."""
    whole: set[str] = set()
    divisible: set[str] = set()
    tokenizers: dict[str, Tokenizer] = {}
    for model in networks:
        words = list(model.ids)
        trained = words[: model.shape.train_words]
        whole.update(words[number] for ids in model.ids_with_vectors for number in ids)
        if isinstance(model.network, TfidfLinear):  # its other terms are bigrams
            whole.update(words[term] for term in model.network.terms.tolist() if term < len(words))
        elif not model.recipe.views or any(isinstance(module, LearnedView) for module in model.network.modules()):
            whole.update(trained)
        if isinstance(model.network, Student):
            divisible.update(model.network.cutter.words())
        for view in model.text_views.values():
            if isinstance(view, ParagraphVectors):
                whole.update(view.counts)
            else:
                divisible.update(trained, view.network.tokenizer.get_vocab())
        encoders = [
            *(encoder.tokenizer for encoder in model.frozen.encoders.values()),
            *model.tuned.tokenizers.values(),
        ]
        tokenizers |= {tokenizer.files.identity: tokenizer for tokenizer in encoders}
        if encoders or model.subwords or model.recipe.entry.inputs.raw_text:
            divisible.update(trained)
    for tokenizer in tokenizers.values():
        divisible.update(tokenizer.words(sys.maxsize))
    return {"whole": sorted(whole - divisible), "divisible": sorted(divisible)}
