import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import tunbridge as tb
from tunbridge.topics.franchise import Franchise

T = [["a", "b", "a"], ["c", "d", "d"], ["a", "b"], ["c", "d"]]
every_model = pytest.mark.parametrize(
    "model", [tb.LDA(5), tb.LDA(5, method="online"), tb.HDP(), tb.HierarchicalLDA()], ids=repr
)


def test_shares_neither_vanish_nor_vary():
    model = tb.LDA(200).fit(T)
    assert_allclose(model.transform([[]]), np.full((1, 200), 1 / 200))
    assert_array_equal(model.transform(T), model.transform(T))
    assert_array_equal(model.transform(T)[2:], model.transform(T[2:]))
    assert_allclose(model.transform(T).sum(axis=1), 1)
    assert model.transform(T).min() > 0


def test_an_empty_document_keeps_its_row():
    model = tb.LDA(2)
    shares = model.fit_transform(iter([["a", "b"], [], ["c", "d"]]))
    assert shares.shape == (3, 2)
    assert_allclose(shares[1], model.alpha_ / model.alpha_.sum())


def test_a_top_word_absent_from_the_reference():
    model = tb.LDA.from_parameters([[0.5, 0, 0.5, 0]], vocabulary=list("abcd"))
    with pytest.warns(tb.DataNotice, match="'c'"):
        assert model.coherence([["a", "b"], ["a", "d"]], n_words=2) == -1
    assert model.coherence([["a", "c"], ["c", "a"]], n_words=2) == 1


def test_a_new_word_joins_the_vocabulary():
    model = tb.LDA(2).fit(T).partial_fit([["a", "zzz"]])
    assert model.vocabulary_.tolist() == ["a", "b", "c", "d", "zzz"]
    assert_allclose(model.topics_.sum(axis=1), 1)
    assert model.topics_[:, 4].argmax() == model.topics_[:, 0].argmax()
    assert_allclose(model.fit_.sizes.sum(), 12)


@pytest.mark.parametrize("seed", range(4))
def test_planted_topics_are_all_found(seed, planted, matched):
    counts, truth = planted(15, 1200, seed=seed)
    assert matched(truth, tb.LDA(15, random_state=seed).fit(counts).topics_)[1].min() > 0.97


def test_the_priors_are_learned(planted, matched):
    alpha = np.array([0.6, 0.3, 0.15, 0.08, 0.05])
    counts, truth = planted(5, 2000, alpha=alpha)
    model = tb.LDA(5, eta="auto").fit(counts)
    assert_array_equal(matched(truth, model.topics_)[0], range(5))
    # The rarest topic is in about 450 documents, so its weight has a relative error near 0.05.
    assert_allclose(model.alpha_, alpha, rtol=0.22)
    assert_allclose(model.eta_, 0.03, rtol=0.25)
    assert model.converged_
    assert_array_equal(tb.LDA(5, alpha).fit(counts).alpha_, alpha)


@pytest.mark.parametrize("n_topics", [4, 7])
def test_perplexity_chooses_the_number_of_topics(n_topics, planted):
    model = tb.LDA("auto").fit(planted(n_topics, 500, 50)[0])
    assert model.n_topics_ == n_topics
    assert model.selection_[n_topics] < model.selection_[n_topics - 1]


@pytest.mark.parametrize("n_topics", [3, 8, 40])
def test_hdp_finds_how_many(n_topics, planted, matched):
    counts, truth = planted(n_topics, 80 * n_topics)
    model = tb.HDP().fit(counts)
    assert model.n_topics_ == n_topics
    assert matched(truth, model.topics_)[1].min() > 0.9


def started_with(n_topics, monkeypatch):
    start = Franchise.start
    monkeypatch.setattr(Franchise, "start", lambda *given: np.resize(start(*given), n_topics))


def test_hdp_grows_from_too_few_topics(planted, monkeypatch):
    started_with(2, monkeypatch)
    assert tb.HDP().fit(planted(24, 1000)[0]).n_topics_ == 24


def test_hdp_on_news_forgets_its_start(reuters, monkeypatch):
    found = []
    for n_topics in (5, 200):
        started_with(n_topics, monkeypatch)
        found.append(tb.HDP().fit(reuters.contents).n_topics_)
    assert_allclose(*found, rtol=0.3)  # seeds alone differ with an sd of 7%


@pytest.mark.parametrize("seed", range(3))
def test_hdp_finds_the_ten_bars_and_no_blends(seed):
    rng = np.random.default_rng(seed)
    bars = np.vstack([np.repeat(np.eye(5), 5, axis=1), np.tile(np.eye(5), 5)]) / 5
    counts = rng.multinomial(100, rng.dirichlet(np.ones(10), 1000) @ bars)
    assert tb.HDP(random_state=seed).fit(counts).n_topics_ == 10


@pytest.mark.parametrize("documents", [[["a"]], [["a"], ["b"]], [[], ["a", "b"]]])
def test_hdp_has_no_more_topics_than_tokens(documents):
    assert 1 <= tb.HDP().fit(documents).n_topics_ <= sum(map(len, documents))


def test_hdp_warns_of_a_limit_that_it_nearly_fills(reuters):
    with pytest.warns(tb.FitWarning, match="Raise max_topics"):
        assert tb.HDP(max_topics=80).fit(reuters.contents).n_topics_ < 80


def test_hdp_keeps_a_rare_topic(planted):
    assert tb.HDP().fit(planted(5, 1000, alpha=[0.5, 0.5, 0.5, 0.5, 0.04])[0]).n_topics_ == 5


@pytest.mark.parametrize("children", [(2, 2), (3, 2, 3)])
def test_a_planted_tree_is_found(children, rng, matched):
    parents = np.array(
        [-1, *[0] * len(children), *np.repeat(range(1, len(children) + 1), children)]
    )
    truth = np.kron(np.eye(len(parents)), np.full(15, 1 / 15))
    leaves = rng.integers(1 + len(children), len(parents), 400)
    paths = np.column_stack([0 * leaves, parents[leaves], leaves])
    counts = rng.multinomial(80, np.einsum("dl,dlw->dw", rng.dirichlet([4] * 3, 400), truth[paths]))
    model = tb.HierarchicalLDA().fit(counts)
    numbers, affinities = matched(truth, model.topics_)
    assert model.n_topics_ == len(parents)
    assert affinities.min() > 0.95
    assert_array_equal(model.parents_[numbers[1:]], numbers[parents[1:]])
    assert (model.paths(counts) == numbers[paths]).mean() > 0.99
    assert model.n_documents_[0] == 400
    assert model.outline().splitlines()[2].startswith("    2 (")
    drawn = model.sample(300, 80, random_state=0)
    assert_allclose(model.perplexity(drawn), model.perplexity(counts), rtol=0.05)


def test_perplexity_does_not_depend_on_the_size_of_the_test_set(planted):
    counts, truth = planted()
    model, test = tb.LDA(8).fit(counts[:500]), counts[500:]
    assert_allclose(model.perplexity(np.tile(test, (7, 1))), model.perplexity(test))
    assert_allclose((model.score(test[:50]) + model.score(test[50:])) / 2, model.score(test))
    best = tb.LDA.from_parameters(truth, 0.1).perplexity(test)
    assert best < model.perplexity(test) < 1.05 * best
    assert_allclose(tb.LDA.from_parameters(np.full((3, 480), 1 / 480)).perplexity(test), 480, 1e-6)


def test_coherence_by_its_definition(planted):
    counts = planted(4, 2500, 10)[0]
    model = tb.LDA(4).fit(counts)
    expected = []
    for words in model.top_words(10):
        present = (counts[:, words] > 0).astype(float)
        joint = present.T @ present / len(counts)
        npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
        expected.append(npmi[np.triu_indices(10, 1)].mean())
    assert_allclose(model.coherence(per_topic=True), expected)
    assert_allclose(model.coherence(counts), np.mean(expected))


def test_samples_follow_the_generative_process(rng):
    topics, alpha = rng.dirichlet(np.ones(5), 3), np.array([0.2, 0.5, 1.0])
    counts = tb.LDA.from_parameters(topics, alpha).sample(20_000, 2, random_state=0).toarray()
    pairs = (np.outer(alpha, alpha) + np.diag(alpha)) / (alpha.sum() * (alpha.sum() + 1))
    twice = (topics.T @ pairs @ topics).diagonal()
    assert (abs((counts == 2).mean(axis=0) - twice) < 4.5 * np.sqrt(twice / 20_000)).all()


def test_seed_words_name_and_steer_the_first_topics(texts):
    model = tb.LDA(3, seed_words={"money": ["Bank"], "sport": ["goal", "cup"]}).fit(texts)
    assert model.get_feature_names_out().tolist() == ["money", "sport", "topic_2"]
    assert model.transform(["loan debt", "team coach", "fog"]).argmax(axis=1).tolist() == [0, 1, 2]
    assert_allclose(model.weights_, 1 / 3, atol=0.01)
    with pytest.raises(tb.InputError, match="No seed word of 'topic_0'"):
        tb.LDA(3, seed_words=[["zebra"]]).fit(texts)


def test_steps_learn_what_the_start_had_not_seen(planted, matched, monkeypatch):
    monkeypatch.setattr("tunbridge.topics.online.YOUNG_TOKENS", 8000)
    counts, truth = planted(6, 3000, 40)
    documents = ([f"w{j:03}" for j in np.repeat(range(360), row)] for row in counts[:2800])
    model = tb.LDA(6, method="online", batch_size=50).fit(documents)
    columns = [int(word[1:]) for word in model.vocabulary_]
    assert matched(truth[:, columns], model.topics_)[1].min() > 0.99
    known = counts[:, columns]
    assert model.perplexity(known[2800:]) < 1.01 * tb.LDA(6).fit(known[:2800]).perplexity(
        known[2800:]
    )
    assert_allclose(model.fit_.sizes.sum(), 2800 * 40, rtol=1e-4)


@pytest.mark.parametrize("given", [list, iter])
def test_a_small_corpus_online_equals_one_fit(given, texts):
    settings = {"n_topics": 3, "seed_words": [["wind"], ["goal"]], "min_df": 3, "max_words": 20}
    expected = tb.LDA(**settings).fit(texts)
    model = tb.LDA(**settings, method="online", batch_size=1).fit(given(["", "the", *texts]))
    assert_array_equal(model.vocabulary_, expected.vocabulary_)
    assert_array_equal(model.topics_, expected.topics_)
    with pytest.raises(tb.InputError, match="no words"):
        model.fit(given([]))


def test_a_stream_may_begin_with_no_words(texts):
    model = tb.LDA(3)
    for batch in ([], [""], ["Me too"]):
        with pytest.warns(tb.DataNotice, match="not fitted yet"):
            model.partial_fit(batch)
    assert_array_equal(model.partial_fit(texts).topics_, tb.LDA(3).fit(texts).topics_)


def test_a_stream_that_begins_with_one_theme_finds_the_others(texts):
    model = tb.LDA(3)
    for text in [*texts[::3], *texts[1::3], *texts[2::3]]:
        model.partial_fit([text])
    assert len(set(model.transform(["loan debt", "team coach", "fog sun"]).argmax(axis=1))) == 3


@every_model
def test_threads_and_the_order_of_documents_change_nothing(model, planted, monkeypatch):
    counts = planted(5, 900, 100)[0]
    model = clone(model).set_params(max_iter=20, tol=0)
    monkeypatch.setenv("TUNBRIDGE_THREADS", "1")
    expected = clone(model).fit(counts).topics_
    monkeypatch.setenv("TUNBRIDGE_THREADS", "3")
    assert_array_equal(clone(model).fit(counts[::-1]).topics_, expected)
    assert not np.array_equal(model.set_params(random_state=5).fit(counts).topics_, expected)


@every_model
def test_models_save_and_pickle(model, texts, tmp_path):
    model = clone(model).set_params(stop_words={"the", "and"}).fit(texts)
    tb.save(model, tmp_path / "model.tb")
    for copy in (tb.load(tmp_path / "model.tb"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.transform(texts), model.transform(texts))
        assert copy.sample(2, random_state=0) == model.sample(2, random_state=0)
        assert copy.coherence() == model.coherence()


@every_model
@pytest.mark.parametrize("documents", [[["a"]], [["a", "a"], []], [["a"], ["b"]]])
def test_tiny_corpora(model, documents):
    model = clone(model).fit(documents)
    assert_allclose(model.transform(documents).sum(axis=1), 1)
    assert np.isfinite([model.perplexity(documents), model.coherence()]).all()


@pytest.mark.parametrize("max_iter", [1, 2, 7])
def test_an_unsettled_fit_says_so(max_iter, planted):
    with pytest.warns(tb.FitWarning, match="Raise max_iter"):
        model = tb.LDA(8, max_iter=max_iter).fit(planted()[0])
    assert (model.converged_, model.n_iter_, model.n_topics_) == (False, max_iter, 8)


def test_gibbs_needs_under_sixteen_bytes_a_token(rng):
    counts = scipy.sparse.csr_array(rng.random((1000, 4000)) < 0.5, dtype=np.float64)
    model = tb.LDA(2, max_iter=3, tol=0).fit(counts[:100])
    tracemalloc.start()
    model.fit(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * counts.sum()


def test_the_known_stories_of_reuters(reuters):
    topics = [set(words) for words in tb.LDA(20).fit(reuters).top_words(10)]
    for story in (
        "pope vatican",
        "charles diana",
        "mother teresa",
        "yeltsin russian",
        "elvis fans",
    ):
        assert any(words >= set(story.split()) for words in topics), story


def test_readable_topics_of_ap(data):
    model = tb.LDA(30).fit(tb.read_documents(data / "text" / "ap.ldac.gz"))
    topics = [set(words) for words in model.top_words(10)]
    for story in ("soviet", "bush dukakis", "court judge", "stock market", "iraq kuwait"):
        assert any(words >= set(story.split()) for words in topics), story
    assert model.coherence() > 0.15


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
@parametrize_with_checks(
    [
        tb.LDA(3, max_iter=10, tol=0),
        tb.HDP(max_iter=10, tol=0),
        tb.HierarchicalLDA(max_iter=10, tol=0),
    ],
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
