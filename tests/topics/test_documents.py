"""The forms that documents come in, in memory and on disk, and the command."""

import io
import json
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import tunbridge as tb
from tunbridge.cli import main
from tunbridge.topics.corpus import read_corpus


@pytest.fixture
def tokens(texts):
    return [text.split(",")[0].split()[1:] for text in texts]


def test_every_form_gives_one_model(texts, tokens):
    expected = tb.LDA(3).fit(texts)
    words = expected.vocabulary_.tolist()
    frame = pd.DataFrame([Counter(own) for own in tokens]).fillna(0)[words]
    forms = [
        *(pd.Series(texts), pl.Series(texts), pa.array(texts), np.array(texts), iter(texts)),
        *(pd.DataFrame({"text": texts}), pl.DataFrame({"text": texts}), dict(enumerate(texts))),
        {"text": texts},
        *(tokens, pd.Series(tokens), pl.Series(tokens), np.array(tokens), map(Counter, tokens)),
        *([list(Counter(own).items()) for own in tokens], frame, pl.from_pandas(frame)),
        [None, *texts, np.nan, ""],
        *(pd.DataFrame({"words": tokens}), pa.table({"text": texts})),
        [[(word, np.int64(n)) for word, n in Counter(own).items()] for own in tokens],
        [[[word, n] for word, n in Counter(own).items()] for own in tokens],
    ]
    for form in forms:
        model = tb.LDA(3).fit(form)
        assert model.vocabulary_.tolist() == words
        assert_array_equal(model.topics_, expected.topics_)
    named = tb.LDA(3, vocabulary=words).fit(frame.to_numpy())
    assert_array_equal(named.transform(texts), expected.transform(frame[words[::-1]]))


def test_a_vocabulary_names_columns_and_word_numbers(texts, tokens):
    expected = tb.LDA(3).fit(texts)
    words = expected.vocabulary_.tolist()
    places = {word: words.index(word) for word in reversed(words)}
    counts = CountVectorizer(vocabulary=words).transform(texts)
    pairs = [[(places[word], n) for word, n in Counter(own).items()] for own in tokens]
    for given in (np.array(words), places, pd.Series(places), dict(enumerate(words))):
        for documents in (counts, pairs, pd.DataFrame(counts.toarray())):
            model = tb.LDA(3, vocabulary=given).fit(documents)
            assert repr(model.top_words()) == repr(expected.top_words())
            assert_array_equal(model.transform(pairs), expected.transform(texts))
    assert tb.LDA(3, vocabulary=set(words)).fit(texts).vocabulary_.tolist() == words
    for given, message in [
        (set(words), "no order"),
        ([], "empty"),
        (5, "list"),
        ({"a": 1}, "0, 1"),
    ]:
        with pytest.raises(tb.InputError, match=message):
            tb.LDA(3, vocabulary=given).fit(counts)
    given = tb.LDA.from_parameters(pd.DataFrame(expected.topics_, columns=words))
    assert given.top_words(3) == expected.top_words(3)


def test_settings_are_split_into_words_as_texts_are(texts):
    stops, seeds = np.array(["The", "and", "it's"]), [["Bank-loan"], ["rain storm"]]
    model = tb.LDA(3, stop_words=stops, seed_words=seeds, max_df=1.0).fit(texts)
    assert len(model.vocabulary_) == 24
    assert model.transform(["debt fund", "fog sun"]).argmax(axis=1).tolist() == [0, 1]
    for bad in ({"stop_words": True}, {"seed_words": 5}, {"seed_words": [[["rain"]]]}):
        with pytest.raises(tb.InputError, match=next(iter(bad))):
            tb.LDA(3, **bad).fit(texts)


def test_what_is_likely_misread_brings_a_notice(texts, tokens):
    with pytest.warns(tb.DataNotice, match="never have 'Rain', 'bank loan'"):
        tb.LDA(2, vocabulary=["Rain", "bank loan", "goal"]).fit(texts)
    with pytest.warns(tb.DataNotice, match="one flat list"):
        tb.LDA(2).fit([[text] for text in texts])
    frame = pd.DataFrame([Counter(own) for own in tokens]).fillna(0)
    with pytest.warns(tb.DataNotice, match="identifiers: 'index'"):
        model = tb.LDA(3).fit(frame.reset_index())
    assert_array_equal(model.topics_, tb.LDA(3).fit(frame).topics_)


def test_a_column_keeps_its_index_and_may_be_all_missing(texts):
    model, column = tb.LDA(3).set_output(transform="pandas"), pd.Series(texts, range(7, 157))
    assert model.fit_transform(column).index.equals(column.index)
    assert_allclose(model.transform(pd.Series([np.nan])), [model.alpha_ / model.alpha_.sum()])


def test_words_are_those_of_scikit_learn(data):
    texts = pd.read_csv(data / "classification" / "sms_spam.csv").text
    vectoriser, corpus = CountVectorizer(), read_corpus(texts)
    assert (vectoriser.fit_transform(texts) != corpus.bags).nnz == 0
    assert vectoriser.get_feature_names_out().tolist() == corpus.words


def test_vowel_signs_are_parts_of_words():
    assert read_corpus(["हिन्दी भाषा", "தமிழ் ok\ufe0f"]).words == ["ok", "भाषा", "हिन्दी", "தமிழ்"]


def test_stop_words_and_frequency_limits(texts):
    noisy = [f"{text} regards only{row} fire" + "s" * (row % 2) for row, text in enumerate(texts)]

    def words(**settings):
        return set(tb.LDA(2, max_iter=3, tol=0, **settings).fit(noisy).vocabulary_)

    assert words().isdisjoint({"the", "it", "2024", "regards", "only7"})
    assert {"fire", "rain"} < words()
    assert {"the", "2024", "regards", "only7"} < words(stop_words=None, min_df=1, max_df=1.0)
    assert words(max_words=2) == {"fire", "fires"}
    assert words(vocabulary=["the", "rain"]) == {"the", "rain"}
    assert "rain" not in words(stop_words=["Rain"])


def test_a_rare_word_waits_until_it_recurs(texts):
    model = tb.LDA(3).fit([f"{text} regards" for text in texts])
    assert "hail" not in model.partial_fit(["hail rain regards"]).vocabulary_
    assert model.partial_fit(["hail snow regards"]).vocabulary_[24:].tolist() == ["hail"]


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ("one text", "one string"),
        ([], "no words"),
        (["the and", "of it"], "stop word"),
        (["text", ["list"]], "one form"),
        ([b"bytes"], "Decode"),
        ([[["nested"]]], "string or a number"),
        ([1, 2], "Document 0"),
        (np.array([[1, -1]]), "row 0, column 1 holds -1"),
        (np.array([[1, 2], [np.nan, 0]]), "row 1, column 0 holds NaN"),
        (TfidfVectorizer().fit_transform(["aa bb", "bb cc"]), "tf-idf"),
        (pd.DataFrame({"id": [1], "body": ["a text"]}), r"frame\['body'\]"),
        (np.full((2, 2), 2**30), "limited"),
    ],
)
def test_bad_documents_leave_the_model_whole(documents, message, texts):
    model = tb.LDA(3).fit(texts)
    before = model.topics_
    with pytest.raises(tb.InputError, match=message):
        model.fit(documents)
    assert model.topics_ is before


def test_counts_without_names_cannot_read_texts():
    with pytest.raises(tb.InputError, match="vocabulary="):
        tb.LDA(2).fit(np.eye(3)).transform(["some words"])


def run(capsys, *arguments):
    assert main([str(argument) for argument in arguments]) == 0
    return capsys.readouterr().out


def test_the_command_reads_each_kind_of_source(texts, tokens, tmp_path, capsys):
    for row, text in enumerate(texts):
        (tmp_path / "folder" / str(row % 2)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / str(row % 2) / f"{row}.TXT").write_text(text, "utf-8-sig")
    (tmp_path / "folder" / ".DS_Store").write_bytes(b"\xff\xfe")
    pd.DataFrame({"id": range(150), "body": texts}).to_csv(tmp_path / "t.csv", sep=";", index=False)
    (tmp_path / "lines.txt").write_text("\r\n".join(texts), newline="")
    words = sorted(set().union(*tokens))
    pairs = [[f"{words.index(w)}:{n}" for w, n in Counter(own).items()] for own in tokens]
    (tmp_path / "c.ldac").write_text("".join(f"{len(own)} {' '.join(own)}\n" for own in pairs))
    (tmp_path / "c_vocab.txt").write_text("\n".join(words))
    model = tb.LDA(3).fit(texts)
    for name in ("folder", "t.csv", "lines.txt", "c.ldac"):
        options = "--topics", 3, "--json", "--save", tmp_path / "m.tb"
        result = json.loads(run(capsys, "topics", tmp_path / name, *options))
        assert result["top_words"] == model.top_words(10)
        for other in ("t.csv", "c.ldac"):
            found = pd.read_csv(io.StringIO(run(capsys, "predict", options[-1], tmp_path / other)))
            assert_allclose(found.filter(like="p_"), model.transform(texts))


def test_predict_reads_the_column_that_was_fitted(texts, tmp_path, capsys):
    table, saved = tmp_path / "t.csv", tmp_path / "m.tb"
    pd.DataFrame({"title": texts, "body": "goal " * 50}).to_csv(table, index=False)
    options = "--text", "title", "--topics", 3, "--stop-words", "english"
    run(capsys, "topics", table, *options, "--save", saved)
    pd.DataFrame({"id": 1, "other": texts}).to_csv(tmp_path / "renamed.csv", index=False)
    for file in (table, tmp_path / "renamed.csv"):
        found = pd.read_csv(io.StringIO(run(capsys, "predict", saved, file)))
        assert_allclose(found.filter(like="p_"), tb.LDA(3).fit_transform(texts))
    assert main(["predict", str(saved), str(tmp_path / "renamed.csv")]) == 0
    assert "the column 'other'" in capsys.readouterr().err
    (tmp_path / "c.ldac").write_text("2 0:1 3:2")
    for message, *arguments in [
        ("vocab.txt", "predict", saved, tmp_path / "c.ldac"),
        ("not a number", "topics", table, "--theme", "1=rain"),
        ("not a table", "topics", tmp_path / "c.ldac", "--sheet", "first"),
    ]:
        assert main(list(map(str, arguments))) == 2
        assert message in capsys.readouterr().err


def test_a_table_saved_as_text_brings_a_notice(tmp_path):
    (tmp_path / "t.txt").write_text("label\tbody\nham\tsee you soon\nspam\twin a prize\n")
    with pytest.warns(tb.DataNotice, match="Name the column"):
        tb.read_documents(tmp_path / "t.txt")
    assert tb.read_documents(tmp_path / "t.txt", "body").contents == ["see you soon", "win a prize"]


@pytest.mark.parametrize("model", ["lda", "hdp", "tree"])
def test_the_report_quotes_typical_documents_as_text(model, texts, tmp_path, capsys):
    rows = {"id": "=1+1", "body": [f"<script>{text}</script>" for text in texts]}
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)
    outputs = "--report", tmp_path / "r.html", "--out", tmp_path / "o.csv", "--keep", "id"
    assert "storm" in run(capsys, "topics", tmp_path / "t.csv", "--model", model, *outputs)
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;The " in page
    assert 'href="#t1"' in page
    assert (pd.read_csv(tmp_path / "o.csv").id == "'=1+1").all()


def test_typical_documents_are_of_their_topic(texts):
    model = tb.LDA(3).fit(texts)
    typical = model.typical_documents([*texts, *texts], 4)
    assert typical.max() < 150
    assert_array_equal(model.transform(texts).argmax(axis=1)[typical].T, [[0, 1, 2]] * 4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.ldac", b"2 0:1 1:2\n3 0:1\n", "line 2"),
        ("c.ldac", b"1 0:1\n1 0:x\n", "line 2"),
        ("c.dat", b"1 99999999999:1\n", "10,000,000 words"),
        ("t.csv", b"a,b\nsome few words,other few words\n", "--text"),
        ("t.txt", "caf\xe9 au lait".encode("cp1252"), "UTF-8"),
        ("t.txt", b"\n\n", "empty"),
    ],
)
def test_bad_files_get_one_line(name, content, message, tmp_path, capsys):
    (tmp_path / name).write_bytes(content)
    assert main(["topics", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err
