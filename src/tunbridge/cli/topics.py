"""`tunbridge topics`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import PIPE, check_outputs, save_model, table_file, write_report
from tunbridge.cli.terminal import print_json, print_table, printable, say
from tunbridge.runtime.errors import InputError

if TYPE_CHECKING:
    from tunbridge.cli.predictions import Predictions
    from tunbridge.data.documents import Documents
    from tunbridge.topics.base import TopicModel

_OPTIONS = {
    "n_topics": "--topics",
    "seed_words": "--theme",
    r"See stop_words.*": "See --stop-words and --min-documents.",
    "min_df(, unless 'auto',)?": "--min-documents",
    "Name the column of text": "Name the column of text with --text",
    "random_state": "--seed",
    r"^depth\b": "--depth",
}
_STOP_WORDS = {None: "auto", "english": "english", "none": None}


def topics(
    source: Path,
    /,
    *,
    text: str | None = None,
    topics: str | None = None,
    model: Literal["lda", "hdp", "tree"] = "lda",
    depth: int | None = None,
    theme: list[str] | None = None,
    vocabulary: Path | None = None,
    stop_words: str | None = None,
    ignore: list[str] | None = None,
    min_documents: int | None = None,
    keep: list[str] | None = None,
    sheet: str | None = None,
    out: Path | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Find the topics of a set of documents.

    Parameters
    ----------
    source
        A folder of text files, a table, a text file with a document a line, or an LDA-C file.
    text
        The table's column of text. The default is the one with by far the most words.
    topics
        How many, or auto to choose by held-out perplexity. The default is 20.
    model
        lda has a set number of topics, hdp learns the number, and tree learns a tree of them.
    depth
        The levels of a tree. The default is 3.
    theme
        NAME=WORD,WORD: a topic to grow from these words. Repeat the option for more.
    vocabulary
        An LDA-C file's words, one a line. The default is NAME_vocab.txt or vocab.txt beside it.
    stop_words
        A file of words to leave out, in place of the English ones; or english, or none.
    ignore
        A column that is not the text. Repeat the option, or list several with commas.
    min_documents
        The fewest documents that a word must be in. The default is 1 to 3, by their number.
    keep
        A column, such as an ID, to copy into --out.
    sheet
        The sheet of an xlsx file. The default is the largest.
    out
        Where to write each document's topic and shares, as CSV; - for standard output.
    save
        Where to save the model, for `tunbridge predict`.
    report
        Where to write an HTML page for browsing the topics. It quotes their typical documents.
    seed
        Seeds the sampler. Results are repeatable without it.
    json
        Print the results as JSON.
    """
    from tunbridge.data.documents import read_documents, read_words

    stop_file = None if stop_words in _STOP_WORDS else Path(str(stop_words))
    table_out = table_file(out, keep, json=json)
    check_outputs([table_out, save, report], [source, vocabulary, stop_file])
    with reworded(_OPTIONS):
        learner = _model(model, topics, depth, theme or [])
        documents = read_documents(source, text, vocabulary, sheet, ignore=ignore or [])
        kept = _kept(documents, keep or [])
        learner.set_params(
            stop_words=read_words(stop_file) if stop_file else _STOP_WORDS[stop_words],
            min_df="auto" if min_documents is None else min_documents,
            random_state=seed,
        ).fit(documents)
    learner.column_ = documents.column
    _say_column(documents, text)
    save_model(learner, save)
    write_report(
        report, lambda path: tb.report(learner, path, documents, title=f"Topics of {source.name}")
    )
    if out:
        _shares(learner, documents, kept).write(table_out)
    if out != PIPE:
        _show(learner, source, json)


def _model(kind: str, count: str | None, depth: int | None, themes: list[str]) -> "TopicModel":
    if kind != "lda" and (count is not None or themes):
        raise InputError(f"--topics and --theme are for --model lda; {kind} finds its own topics.")
    if kind != "tree" and depth is not None:
        raise InputError("--depth is for --model tree.")
    if kind != "lda":
        return tb.HDP() if kind == "hdp" else tb.HierarchicalLDA(3 if depth is None else depth)
    seeds = {}
    for theme in themes:
        name, equals, words = theme.partition("=")
        # The other topics go by their numbers.
        if not equals or name in seeds or not name.removeprefix("topic_").strip(" 0123456789"):
            raise InputError(
                f"--theme takes NAME=WORD,WORD, each with a new name that is not a number; got "
                f"{theme!r}."
            )
        seeds[name] = words.replace(",", " ").split()
    count = "20" if count is None else count
    return tb.LDA(int(count) if count.isdecimal() else count, seed_words=seeds or None)


def _kept(documents: "Documents", keep: list[str]) -> Any:
    from tunbridge.cli.columns import kept_columns

    if documents.table is not None:
        return kept_columns(documents.table, keep)
    if keep:
        raise InputError("--keep names a column, but these documents are not in a table.")
    return documents.names.to_frame(index=False)


def _shares(model: "TopicModel", contents: Any, kept: Any) -> "Predictions":
    import numpy as np

    from tunbridge.cli.predictions import Predictions
    from tunbridge.reporting.topics import labels

    shares = model.transform(contents)
    chosen = model.paths(contents)[:, -1] if hasattr(model, "paths") else shares.argmax(axis=1)
    return Predictions(kept, np.array(labels(model)), chosen, shares)


def predict_topics(
    model: "TopicModel", file: Path, text: str | None, keep: list[str], sheet: str | None
) -> "Predictions":
    from tunbridge.data.documents import read_documents
    from tunbridge.topics.corpus import read_corpus

    with reworded(_OPTIONS):
        documents = read_documents(file, text, sheet=sheet, usual=getattr(model, "column_", None))
    corpus = read_corpus(documents)
    if corpus.words is None:
        if model.fit_.vocabulary.form == "texts":
            raise InputError(
                f"The model was fitted on texts, so it needs the words of {file.name}. Put them "
                "beside it in vocab.txt."
            )
        # An LDA-C file need not reach the last of the model's terms.
        corpus.bags.resize(corpus.bags.shape[0], max(corpus.bags.shape[1], model.n_features_in_))
    found = _shares(model, corpus, _kept(documents, keep))
    _say_column(documents, text)
    return found


def _say_column(documents: "Documents", text: str | None) -> None:
    if text is None and documents.table is not None:
        say(f"Read the column {documents.column!r}; --text names another.")


def _show(model: "TopicModel", source: Path, json: bool) -> None:
    from tunbridge.reporting.topics import in_brief, labels

    words, coherences = model.top_words(10), model.coherence(per_topic=True)
    tree = {name: getattr(model, f"{name}_", None) for name in ("parents", "levels")}
    if json:
        result = {
            "documents": model.fit_.n_documents,
            "words": len(model.vocabulary_),
            "n_topics": model.n_topics_,
            "names": labels(model),
            "top_words": words,
            "weights": model.weights_.tolist(),
            "coherence": coherences.tolist(),
        }
        print_json(result | {name: own.tolist() for name, own in tree.items() if own is not None})
        return
    print(printable(f"Topics of {source.name}: {in_brief(model)}"), end="\n\n")
    levels = [0] * len(words) if tree["levels"] is None else tree["levels"]
    each = zip(labels(model), levels, words, model.weights_, coherences, strict=True)
    rows = [
        [label, "  " * level + " ".join(map(str, own[:8])), f"{weight:.1%}", f"{coherence:.2f}"]
        for label, level, own, weight, coherence in each
    ]
    print_table([["topic", "top words", "share", "coherence"], *rows], n_left=2)
