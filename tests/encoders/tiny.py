"""Real encoders that are very small and untrained, built without the network."""

import json
from pathlib import Path
from string import ascii_lowercase, digits, punctuation

WORDS = ("the", "a", "good", "bad", "not", "word", "film", "was", "query", "play")


def tiny_encoder(
    folder, *, words=WORDS, family="bert", width=16, layers=2, limit=32, pooling="mean", normalize=True, seed=0
):
    """Save an encoder in `folder`, as sentence-transformers lays one out, and return the folder.

    Each of `words` is one piece, and any other ASCII word is spelled out. `limit` is the most pieces that it reads at
    once. With `pooling=None` it is a plain transformers model. The families are those of `_config`.
    """
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    folder = Path(folder)
    tokenizer = _byte_pairs() if family in ("roberta", "gpt2", "opt", "llama") else _word_pieces(words)
    tokenizer.model_max_length = limit
    tokenizer.save_pretrained(folder)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = _config(family, len(tokenizer), width, layers, limit)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    if pooling is not None:
        _save_modules(folder, width, limit, pooling, normalize)
    return folder


def _word_pieces(words):
    from transformers import BertTokenizer

    letters = ascii_lowercase + digits
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = dict.fromkeys([*special, *words, *letters, *punctuation, *(f"##{letter}" for letter in letters)])
    return BertTokenizer({piece: number for number, piece in enumerate(pieces)})


def _byte_pairs():
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import RobertaTokenizer

    merges = [("Ġ", letter) for letter in ascii_lowercase]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet()), *map("".join, merges)]
    return RobertaTokenizer({piece: number for number, piece in enumerate(pieces)}, merges)


def use_sentencepiece(folder):
    """Replace an encoder's tokenizer with DeBERTa-v3's kind: a sentencepiece model, and no tokenizer.json."""
    import sentencepiece

    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False, "vocab_type": "spm"}))
    special = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    special |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    with (folder / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*WORDS, ascii_lowercase]),
            model_writer=file,
            vocab_size=40,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **special,
        )


def _config(family, pieces, width, layers, limit):
    from transformers import AutoConfig

    like_bert = {"intermediate_size": 2 * width, "max_position_embeddings": limit, "initializer_range": 0.2}
    small_ids = like_bert | {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    settings = {
        "deberta-v2": like_bert | {"relative_attention": True, "position_biased_input": False},
        "eurobert": small_ids | {"mask_token_id": 4},
        "fnet": small_ids,
        "gte": small_ids,
        "llama": like_bert,
        "modernbert": small_ids | {"cls_token_id": 2, "sep_token_id": 3, "local_attention": 4},
        "nomic_bert": small_ids,
        "opt": {"ffn_dim": 2 * width, "max_position_embeddings": limit, "word_embed_proj_dim": width // 2},
        "squeezebert": like_bert | {"embedding_size": width},
        "xlm": {"max_position_embeddings": limit, "pad_index": 0, "pad_token_id": 0},
        "bert": like_bert,
        "electra": like_bert | {"embedding_size": width},
        "roberta": like_bert | {"max_position_embeddings": limit + 2, "type_vocab_size": 1},
        "mpnet": like_bert | {"max_position_embeddings": limit + 2},
        "distilbert": {"hidden_dim": 2 * width, "max_position_embeddings": limit},
        "gpt2": {"n_positions": limit, "bos_token_id": 0, "eos_token_id": 2},
        "t5": {"d_ff": 2 * width, "d_kv": width // 2},
    }
    sizes = {"vocab_size": pieces, "hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": 2}
    return AutoConfig.for_model(family, **sizes, **settings[family])


def _save_modules(folder, width, limit, pooling, normalize):
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    if normalize:
        paths["Normalize"] = "2_Normalize"
    modules = [
        {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for number, (kind, path) in enumerate(paths.items())
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": limit}))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({"embedding_dimension": width, "pooling_mode": pooling}))


def change_settings(path, **changes):
    """Change some keys of one of an encoder's JSON files."""
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
