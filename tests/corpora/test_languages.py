import importlib.util

import pytest

from compalign_ray import api
from compalign_ray.corpora.languages import check_language, detect
from tests.corpora.tickets import TEXTS, load
from tests.support import run_here, tiny_space, write_csv

SAMPLES = {
    "en": TEXTS[:3],
    "de": ["Meine Rechnung ist schon wieder falsch", "Wo bleibt mein Paket?", "Ich habe mein Passwort vergessen"],
    "es": ["No llega mi paquete", "olvidé la contraseña", "la factura está mal"],
    "ru": ["Мой счёт снова неправильный", "Где моя посылка?", "Я забыл свой пароль"],
    "zh": ["我的发票又出问题了", "我的包裹还没有到", "我忘记了我的密码"],
    "ja": ["請求書が間違っています", "荷物がまだ届きません", "パスワードを忘れました"],
    "th": ["ใบแจ้งหนี้ของฉันผิด", "พัสดุยังไม่มาถึง", "ฉันลืมรหัสผ่าน"],
}


def table(folder, language):
    rows = [(f"{text}{n}", label) for n in range(20) for label, text in enumerate(SAMPLES[language])]
    return write_csv(folder / "t.csv", [("text", "label"), *rows])


@pytest.mark.parametrize("language", SAMPLES)
def test_a_language_is_told_from_its_texts(language):
    assert detect(SAMPLES[language]).code == language


def test_mixed_texts_get_a_tokeniser_for_all_and_made_up_ones_the_english():
    assert detect(SAMPLES["en"] + SAMPLES["ru"]).code == "xx"
    mixed = detect(SAMPLES["en"] + SAMPLES["ja"])
    assert (mixed.code, mixed.name) == ("xx-chars", "English and Japanese")
    assert detect([f"good{n} and bad{n}" for n in range(30)]).code == detect(["12", "34"]).code == "en"


@pytest.mark.parametrize(
    ("given", "meant"), [("Chinese", "zh"), ("zh-CN", "zh"), ("cn", "zh"), ("Deutsch", "de"), ("EN", "en")]
)
def test_what_is_no_code_is_refused_with_the_code(given, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        check_language(given)
    assert check_language(meant) == meant


@pytest.mark.parametrize(("language", "fault"), [("zh", "without spaces"), ("th", "without spaces"), ("ru", "script")])
def test_a_space_that_says_english_gets_a_warning(tmp_path, language, fault):
    note = load(table(tmp_path, language)).notes[-1]
    assert fault in note
    assert f"`language: {language}`" in note
    assert "task.language is" not in str(load(table(tmp_path, language), language=language).notes)


@pytest.mark.slow
def test_a_space_that_names_no_language_gets_that_of_its_script_and_its_study_keeps_it(tmp_path):
    changes = (
        f"task={{format: table, train: {table(tmp_path, 'zh')}}}",
        "grid={model: [ngram-linear]}",
        "embeddings={}",
    )
    first = run_here(tiny_space(*changes), tmp_path / "out")
    assert "so the language is zh" in str(first.plan.notes)
    assert "task.language is" not in str(first.plan.notes)
    assert run_here(tiny_space(*changes), tmp_path / "out").plan.cells == first.plan.cells
    run_here(tiny_space(*changes, "task.language=en"), tmp_path / "english")
    assert "task.language is en" in str(run_here(tiny_space(*changes), tmp_path / "english").plan.notes)


@pytest.mark.skipif(importlib.util.find_spec("pythainlp") is not None, reason="spaCy's segmenter for Thai is installed")
def test_a_script_is_split_without_its_segmenter_in_training_and_in_the_export(tmp_path):
    task = f"task={{format: table, train: {table(tmp_path, 'th')}, language: th}}"
    network = ["grid={model: [sum-of-words]}", "embeddings={L: {learn: 8}}", "search={}", "fixed={lr: 0.1}"]
    training = ["samples=1", "fixed.batch_size=4", "fixed.select=loss"]
    snapshot = run_here(tiny_space(task, *network, *training), tmp_path / "out")
    assert "no tokeniser for 'th' here" in snapshot.plan.notes[-1]
    api.export(tmp_path / "out", tmp_path / "model")
    model = api.load_model(tmp_path / "model")
    assert model.description["tokeniser"] == "xx-chars"
    assert model.predict(["ลืมรหัส", "พัสดุไม่ถึง"]).labels == ["2", "1"]
