import datetime
import json
import os
import pickle
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KernelDensity

import tunbridge as tb
from tunbridge.storage import file, tags

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def saved(mixed, tmp_path):
    tb.save(tb.BayesClassifier(tb.Mixture(2, tb.Mixed())).fit(*mixed), tmp_path / "model.tb")
    return tmp_path / "model.tb"


def rewrite(path, change=bytes, replaced=(), version="1"):
    """Alter a file as someone who knows the format could, checksum included."""
    arrays = safetensors.numpy.load(path.read_bytes())
    arrays["tree"] = np.frombuffer(change(arrays["tree"].tobytes()), np.uint8)
    arrays.update(replaced)
    path.write_bytes(
        safetensors.numpy.save(arrays, {"tunbridge": version, "sha256": file._digest(arrays)})
    )


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.tb")), ids=lambda path: path.name)
def test_files_of_released_versions_still_open_and_learn(path):
    record = json.loads((RELEASED / "expected.json").read_text())
    X, model = pd.DataFrame(record["rows"]), tb.load(path)
    assert_allclose(model.score_samples(X), record[path.name]["scores"], rtol=1e-10)
    if hasattr(model, "classes_"):
        assert_allclose(model.predict_proba(X), record[path.name]["probabilities"], atol=1e-10)
        before = model.class_count_.sum()
        assert model.partial_fit(X, model.predict(X)).class_count_.sum() == before + len(X)


def answers_of_released(load):
    rows = pd.DataFrame({"x": [0.1, 2.5, np.nan, 3.2], "kind": ["a", "b", "b", None]})
    texts = ["a late goal for the team", "bond prices"]
    return {
        "hmm": load("hmm").smooth(rows),
        "filter": load("filter").update({"x": 2.0, "kind": "b"}),
        "student": load("student").score_samples(rows[["x"]]),
        "sequences": load("sequences").predict_proba([rows]),
        "network": load("network").partial_fit(rows).score_samples(rows),
        "noisy": load("noisy").query(["a", "b"], {"c": 1}),
        "markov": load("markov").query("a"),
        "class_networks": load("class_networks").predict_proba(rows),
        "retention": load("retention").survival(rows[:2], [1, 9]),
        "regression": load("regression").predict(rows[:2]),
        "aode": load("aode").outlier_p_value(rows),
        "one_shot": load("one_shot").predict_proba(rows),
        "discriminated": load("discriminated").predict_proba(rows),
        "variational": load("variational").score_samples(rows),
        "process": load("process").predict(rows[:2], return_std=True),
        "committee": load("committee").predict(rows[:2], return_std=True),
        "process_classifier": load("process_classifier").predict_proba(rows[:2]),
        "probit": load("probit").predict_proba(rows[:2]),
        "ratings": load("ratings").predict_proba("a", "b"),
        "study": load("study").best.value,
        "lda": load("lda").transform(texts),
        "hdp": load("hdp").transform(texts),
        "topic_tree": load("topic_tree").transform(texts),
        "subsets": load("subsets").predict(rows[:2]),
        "model_average": load("model_average").predict_proba(rows[:2]),
        "parameter_average": load("parameter_average").predict_proba(rows[:2]),
        "abc": load("abc")["mu"].mean(),
        "update": load("update").log_evidence,
        "reference": load("reference").log_prob(2.2),
        "knowledge": load("knowledge").tell(0, 4.0).values(),
        "bandit": load("bandit").tell(1, 0).values(),
    }


def assert_answers_as_released(folder):
    expected = json.loads((RELEASED / "models" / "expected.json").read_text())
    found = answers_of_released(lambda name: tb.load(folder / f"v1_{name}.tb"))
    assert found.keys() == expected.keys()
    for name, answer in expected.items():
        assert_allclose(found[name], answer, rtol=1e-6, err_msg=name)


def test_released_models_of_each_family_still_answer():
    assert_answers_as_released(RELEASED / "models")


def test_each_family_comes_whole_through_a_new_process(tmp_path):
    code = (
        "import sys, pathlib, tunbridge as tb\n"
        "for file in pathlib.Path(sys.argv[1]).glob('*.tb'): tb.save(tb.load(file), file.name)"
    )
    subprocess.run([sys.executable, "-c", code, RELEASED / "models"], cwd=tmp_path, check=True)
    assert_answers_as_released(tmp_path)


def test_every_public_model_has_a_released_file():
    trees = b"".join(path.read_bytes() for path in RELEASED.rglob("*.tb"))
    public = [getattr(tb, name) for name in tb.__all__]
    models = [own.__name__ for own in public if hasattr(own, "get_params")]
    assert [name for name in models if f'["{name}",{{'.encode() not in trees] == []


def test_a_model_loads_in_a_new_process(saved, mixed):
    mixed[0].to_parquet(saved.with_name("rows.parquet"))
    code = (
        "import tunbridge as tb; model = tb.load('model.tb'); "
        "print(model.predict_proba(tb.read_table('rows.parquet')).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=saved.parent)
    assert_array_equal(json.loads(output), tb.load(saved).predict_proba(mixed[0]))


def test_probabilities_keep_every_digit(tmp_path):
    tb.save(tb.dist.Bernoulli(0.123456789012), tmp_path / "p.tb")
    assert tb.load(tmp_path / "p.tb").probs == 0.123456789012


def test_a_setting_may_be_a_table_of_text(tmp_path):
    edges, frame = np.array([["a", "b"]]), pd.DataFrame({"a": list("xyxy"), "b": list("uuvv")})
    tb.save(tb.BayesianNetwork(edges).fit(frame), tmp_path / "m.tb")
    assert_array_equal(tb.load(tmp_path / "m.tb").edges, edges, strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024-10-27", periods=3, freq="h", tz="Europe/London"),  # 01:00 comes twice
        [datetime.datetime(2024, month, 1, tzinfo=ZoneInfo("Europe/Oslo")) for month in (1, 7)],
        pd.period_range("2024Q1", periods=2, freq="Q-MAR"),
        pd.interval_range(pd.Timedelta(1), periods=2),
        [datetime.timedelta(-1, 2, 3), datetime.timedelta(4)],
        [datetime.time(9), datetime.time(17, 30)],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
    ],
)
def test_labels_keep_their_type_and_zone(labels, tmp_path):
    tb.save(tb.Choice(list(labels)), tmp_path / "m.tb")
    found = tb.load(tmp_path / "m.tb").values
    assert list(map(repr, found)) == list(map(repr, labels))


def test_every_tag_names_its_class():
    assert all(tags.tag_of(tags.class_of(tag)) == tag for tag in tags._MODULES)


def test_truncation_and_flipped_bits_are_caught(saved, rng):
    whole = saved.read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(tb.InputError, match="truncated"):
            tb.load(saved)
    for place in rng.integers(len(whole), size=200):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        with pytest.raises(tb.InputError):
            tb.load(saved)


def test_foreign_newer_and_absent_files_are_named(saved):
    rewrite(saved, version="99")
    with pytest.raises(tb.InputError, match=r"version 99.*Upgrade"):
        tb.load(saved)
    for content in (
        pickle.dumps({"a": 1}),
        safetensors.numpy.save({"a": np.zeros(2)}),
        b"a,b\n1,2\n",
    ):
        saved.write_bytes(content)
        with pytest.raises(tb.InputError, match="not a Tunbridge model"):
            tb.load(saved)
    with pytest.raises(tb.InputError, match="No such file"):
        tb.load(saved.with_name("absent.tb"))


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: tree.replace(b'"Mixed"', b'"os.system"'),
        lambda tree: tree.replace(b'"classes_"', b'"__class__"'),
        lambda tree: b"[" * 100_000,
    ],
)
def test_a_forged_tree_is_refused(change, saved):
    rewrite(saved, change)
    with pytest.raises(tb.InputError, match="damaged"):
        tb.load(saved)


def test_no_resized_array_reaches_a_kernel(saved):
    whole = saved.read_bytes()
    for name, array in safetensors.numpy.load(whole).items():
        if name != "tree":
            saved.write_bytes(whole)
            rewrite(saved, replaced={name: array[..., 1:].copy()})
            with pytest.raises(tb.InputError, match="damaged"):
                tb.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, blobs, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(tb.InputError, match="cannot hold a KernelDensity"):
        tb.save(tb.BayesClassifier(KernelDensity()).fit(*blobs), saved)

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(tb.InputError, match="No space left"):
        tb.save(tb.NaiveBayes().fit(*blobs), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_during_a_save_leaves_the_old_file(saved):
    before = saved.read_bytes()
    code = (
        "import os, signal, sys, tunbridge as tb; "
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL); "
        "tb.save(tb.dist.Normal(0, 1), sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, saved]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


def test_saving_again_keeps_a_private_file_private(saved):
    saved.chmod(0o600)
    tb.save(tb.load(saved), saved)
    assert saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
def test_identifiers_and_streamed_rows_stay_out_of_the_file(mixed, tmp_path):
    X = mixed[0].assign(email=[f"secret{i}@example.com" for i in range(240)])
    tb.save(tb.BayesClassifier().partial_fit(X, mixed[1]), tmp_path / "model.tb")
    assert b"secret" not in (tmp_path / "model.tb").read_bytes()


def test_a_released_posterior_still_predicts_and_extends(schools):
    program, args = schools
    post = tb.load(RELEASED / "posteriors" / "v1_schools.tb", program, args)
    assert_allclose(post["mu"].mean(), 4.380732464)
    assert post.predict(args=args[:1])["y"].shape == (2, 50, 8)
    assert (
        abs(post.extend(2000)["tau"].mean() - 3.59771)
        < 4.5 * post.summary("tau")["mcse_mean"].item()
    )
