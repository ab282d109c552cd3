import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.testing import assert_close

from compalign_ray.models.context import Context
from compalign_ray.models.controls.tfidf import TfidfLinear
from compalign_ray.models.fusion import Reduce
from compalign_ray.models.views import Views
from tests.models.small import MATRICES, WORDS, batch_of, random_texts, small_model

TEXTS = random_texts([5, 1, 12, 3])
VIEWS = list(MATRICES.values())


@pytest.mark.parametrize("name", ["bilstm-max", "sum-of-words"])
def test_composers_match_their_equations(name, either_path):
    model = small_model(name)[0]
    roots = []
    for text in TEXTS:
        x = torch.cat([view[text] for view in VIEWS], 1)
        roots.append(model.composer.lstm.lstm(x)[0].max(0).values if "lstm" in name else x.sum(0) / len(x) ** 0.5)
    actual, expected = model.predict(batch_of(TEXTS)), model.head.dense(torch.stack(roots))
    assert_close(actual, expected)
    assert_close(
        *(torch.autograd.grad(logits.square().sum(), list(model.parameters())) for logits in (actual, expected))
    )


def test_average_and_dynamic_meta_embeddings():
    vectors = [torch.tensor([[3.0]]), torch.tensor([[6.0, 3.0]]), torch.tensor([[0.0, 3.0]])]
    assert small_model("sum-of-words", fusion="average")[0].fusion(vectors).tolist() == [[3, 2]]
    dme = small_model("sum-of-words", fusion="dme")[0].fusion
    projected = torch.stack([encoder(view[7]) for encoder, view in zip(dme.project.encoders, VIEWS, strict=True)])
    assert_close(dme(VIEWS)[7], (projected @ dme.attention.weight[0]).softmax(0) @ projected)


def correlation(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


def test_svd_keeps_what_is_large_and_gcca_what_is_shared():
    torch.manual_seed(0)
    shared, loud = torch.randn(2, 3000, 1)
    views = [torch.cat([shared, 9 * loud], 1), torch.cat([torch.randn(3000, 2), 5 + shared / 2], 1)]
    svd, gcca = Reduce([2, 3], 2, whiten=False), Reduce([2, 3], 1, whiten=True)
    for fusion in (svd, gcca):
        fusion.fit(views)
    components = PCA(2).fit_transform(torch.cat(views, 1).numpy())
    assert min(correlation(svd(views)[:, i], components[:, i]) for i in range(2)) > 0.9999
    assert correlation(gcca(views)[:, 0], shared[:, 0]) > 0.99


@pytest.mark.parametrize("siamese", [False, True])
def test_the_retired_tfidf_features_are_scikit_learns(siamese):
    train, folded = random_texts([12] * 30, seed=1), np.arange(WORDS) // 2 * 2

    def spelled(texts):
        return [" ".join(f"{'wW'[word % 2]}{word // 2 * 2}" for word in text) for text in texts]

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(spelled(train))

    def key(term):
        *first, last = (int(word[1:]) for word in term.split())
        return (first[0] + 1) << 32 | last if first else last

    names = sorted(vectorizer.vocabulary_, key=key)
    columns = [vectorizer.vocabulary_[name] for name in names]
    model = TfidfLinear(Context({}, Views([]), 3, folded, None, siamese=siamese))
    stored = {"terms": torch.tensor([*map(key, names)]), "idf": torch.tensor(vectorizer.idf_[columns])}
    model.load_state_dict(stored | {"weight": torch.randn((1 + siamese) * len(names), 3), "bias": torch.zeros(3)})
    features = vectorizer.transform(spelled(TEXTS)).toarray()[:, columns]
    assert_close(
        model.predict(batch_of(TEXTS)), torch.tensor(features).float().reshape(4 // (1 + siamese), -1) @ model.weight
    )
