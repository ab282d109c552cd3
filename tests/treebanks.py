"""Small treebanks, and spaces over them. Whether "with" goes with the verb or the noun depends on its own noun."""

import random

from tests.support import tiny_space

THINGS, TOOLS = ["dog", "cat", "man"], ["stick", "fork"]


def sentence(rng):
    """In CoNLL-U, and in brackets."""
    a, b, c = *rng.sample(THINGS, 2), rng.choice([*THINGS[:2], *TOOLS, None])
    rows = [("the", "DET DT", 2, "det"), (a, "NOUN NN", 3, "nsubj"), ("saw", "VERB VBD", 0, "root")]
    rows += [("the", "DET DT", 5, "det"), (b, "NOUN NN", 3, "obj")]
    rest, phrase = f"(NP (DT the) (NN {b}))", f"(PP (IN with) (NP (NN {c})))"
    if c:
        rows += [("with", "ADP IN", 7, "case"), (c, "NOUN NN", *((3, "obl:with") if c in TOOLS else (5, "nmod")))]
        rest = f"{rest} {phrase}" if c in TOOLS else f"(NP {rest} {phrase})"
    lines = (f"{n} {w} _ {tags} _ {head} {name} _ _\n" for n, (w, tags, head, name) in enumerate(rows, 1))
    return "".join(lines).replace(" ", "\t") + "\n", f"(ROOT (S (NP (DT the) (NN {a})) (VP (VBD saw) {rest})))\n"


def treebank_space(folder, kind, *changes):
    rng, path = random.Random(0), folder / kind
    path.mkdir(exist_ok=True)
    for split, size in {"train": 160, "dev": 16, "test": 16}.items():
        text = "".join(sentence(rng)[kind == "brackets"] for _ in range(size))
        (path / f"{split}.{'mrg' if kind == 'brackets' else kind}").write_text(text)
    return tiny_space(
        f"task={{format: {kind}, path: {path}}}",
        "embeddings={L: {learn: 8}, M: {learn: 4}}",
        f"grid={{model: [{'cvg' if kind == 'brackets' else 'transition-parser'}]}}",
        "search={}",
        "samples=1",
        "fixed={hidden: 16, word_width: 16, lr: 0.007, lr_decay: 1, batch_size: 16, input_dropout: 0, dropout: 0}",
        "fixed.context_layers=0",
        *changes,
    )
