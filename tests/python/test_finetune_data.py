"""How the fine-tuning example reads, checks and packs its data."""

import csv
import gzip
import io
import json
import random
import re
import sqlite3

import pytest
import torch
from tiny_models import CHATML, make_model, make_tokenizer

from finetuning import InputError, Reading, dataset, packing, text_to_sql
from finetuning.records import Message

PAIRS = [('Café, "noir"; ok?', "Oui.\nMerci."), ("2 + 2", "4.0")]
CHATS = [(Message("user", prompt), Message("assistant", answer)) for prompt, answer in PAIRS]
TABLE = 'prompt|completion\n"Café, ""noir""; ok?"|"Oui.\nMerci."\n2 + 2|4.0\n'


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def named(prompt, answer):
    return [{prompt: one, answer: other} for one, other in PAIRS]


def turns(role="role", content="content", speakers=("user", "assistant")):
    return [[{role: r, content: c} for r, c in zip(speakers, pair, strict=True)] for pair in PAIRS]


def load(folder, name, content, **reading):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [example.content for example in dataset.load(str(folder / name), Reading(**reading))]


FILES = {
    "chats.jsonl": lines({"messages": chat} for chat in turns()),
    "bare.jsonl": lines(turns()),
    "case.JSONL": lines({"Messages": c} for c in turns("Role", "CONTENT", ("User", "Assistant"))),
    "share.jsonl": lines({"conversations": c} for c in turns("from", "value", ("human", "gpt"))),
    "sides.jsonl": lines({"prompt": chat[:1], "completion": chat[1:]} for chat in turns()),
    "pairs.jsonl": lines(named("prompt", "completion")).replace('"4.0"', "4.0"),
    "blanks.jsonl": "\n \n" + lines(named("question", "answer")).replace("}\n", "}\n\n"),
    "array.json": json.dumps(named("instruction", "output"), indent=2),
    "wrapped.json": json.dumps({"tags": ["a"], "data": named("input", "output"), "n": 2}, indent=2),
    "commas.csv": TABLE.replace("|", ","),
    "spaces.csv": TABLE.replace("|", ", "),
    "semicolons.csv": TABLE.replace("|", ";"),
    "tabs.tsv": TABLE.replace("|", "\t"),
    "case.csv": TABLE.replace("prompt|completion", " Prompt |COMPLETION"),
    "titled.csv": "sep=;\nMy data\n\n" + TABLE.replace("|", ";") + ";\n\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=repr)
def test_every_way_to_save_gives_the_same_examples(tmp_path, name, ending):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"):
        assert load(tmp_path, name, FILES[name].replace("\n", ending).encode(encoding)) == CHATS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "One, two; three.\n\n  \nFour\u2028five\r\n"),
        ("a.csv", "Text\nOne, two; three.\nFour\u2028five\n"),
        ("a.csv", 'id,text\n1,"One, two; three."\n2,Four\u2028five\n'),
        ("a.jsonl", '{"text": "One, two; three."}\n\ufeff"Four\u2028five"'),
    ],
)
def test_plain_text(tmp_path, name, content):
    assert load(tmp_path, name, content) == ["One, two; three.", "Four\u2028five"]


def test_context_and_system_join_the_chat_and_other_fields_are_named(tmp_path, caplog):
    record = {"system": "S", "instruction": "I", "input": "C", "output": "O", "schema": "X"}
    found = load(tmp_path, "a.jsonl", lines([record, record | {"system": None, "input": ""}]))
    assert found == [
        (Message("system", "S"), Message("user", "I\n\nC"), Message("assistant", "O")),
        (Message("user", "I"), Message("assistant", "O")),
    ]
    assert "not trained on: 'schema'" in caplog.text


def answered(**fields):
    return lines(
        [[{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"} | fields]]
    )


def test_fields_of_messages_and_of_their_parts_are_named(tmp_path, caplog):
    parts = [{"type": "text", "text": text, "cache": "c"} for text in ("a", "\n ", "b")]
    (chat,) = load(tmp_path, "a.jsonl", answered(content=parts, name="N", reasoning_content="R"))
    assert chat[1] == Message("assistant", "a\n b")
    load(tmp_path, "a.csv", ",text\n0,a\n")
    load(tmp_path, "a.json", '{"system": "S", "data": [{"text": "a"}]}')
    for name in ("cache", "name", "reasoning_content", "column 1", "system"):
        assert repr(name) in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=repr)
def test_random_text_is_read_as_it_was_written(tmp_path, suffix, ending):
    rng = random.Random(0)
    pieces = [
        "  ",
        "\t",
        "\n",
        '"',
        ",",
        ";",
        "|",
        "é",
        "日本",
        "\u2028",
        "\x0c",
        "\\",
        "007",
        "NA",
    ]
    texts = [rng.choices(pieces, k=3) for _ in range(400)]
    texts = ["".join([*text[:2], "x", *text[2:]]) for text in texts]
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    if suffix.startswith("json"):
        found = [{"prompt": prompt, "completion": answer} for prompt, answer in pairs]
        content = lines(found) if suffix == "jsonl" else json.dumps(found, indent=1)
    else:
        stream = io.StringIO()
        writer = csv.writer(
            stream, "excel" if suffix == "csv" else "excel-tab", lineterminator="\n"
        )
        writer.writerows([("prompt", "completion"), *pairs])
        content = stream.getvalue()
    chats = load(tmp_path, f"a.{suffix}", content.replace("\n", ending), quotes=True)
    assert [(prompt.content, answer.content) for prompt, answer in chats] == pairs


def test_indentation_is_kept(tmp_path):
    assert load(tmp_path, "a.txt", "if x:\n    y() \n\tz\n") == ["if x:", "    y() ", "\tz"]
    assert load(tmp_path, "a.csv", 'id,text\n1,  a \n2," b\r\nc"\n') == ["  a ", " b\r\nc"]
    assert load(tmp_path, "a.tsv", 'id\ttext\n1\t"  if x:\n\ty"\n') == ["  if x:\n\ty"]
    assert load(tmp_path, "a.csv", "text  | id\nab    | 1\n") == ["ab"]


@pytest.mark.parametrize(
    ("rows", "enclosing", "literal"),
    [
        ('1\t"Hi\n2\tb\n3\t5"\n', ["Hi\n2\tb\n3\t5"], ['"Hi', "b", '5"']),
        ('1\t"Hi"\n2\tb\n', ["Hi", "b"], ['"Hi"', "b"]),
    ],
)
def test_quotes_that_read_two_ways_need_the_flag(tmp_path, rows, enclosing, literal):
    table = "id\ttext\n" + rows
    with pytest.raises(InputError, match=r"a\.tsv:2: .*--dataset_quotes"):
        load(tmp_path, "a.tsv", table)
    assert load(tmp_path, "a.tsv", table, quotes=True) == enclosing
    assert load(tmp_path, "a.tsv", table, quotes=False) == literal


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Jak się masz? Dobrze dziękuję"),
        ("cp1251", "Как дела? Хорошо"),
        ("cp1254", "Nasılsın? İyiyim, teşekkür ederim"),  # noqa: RUF001
        ("cp932", "今日はいい天気ですね"),
        ("mac-roman", "Un café très serré et une crème brûlée"),
    ],
)
def test_other_code_pages_need_the_flag(tmp_path, encoding, text):
    first = "A line of plain text. " * 1000
    content = f"{first}\n{text}\n".encode(encoding)
    with pytest.raises(InputError, match=rf"a\.txt:2: .*{encoding}.*--dataset_encoding"):
        load(tmp_path, "a.txt", content)
    assert load(tmp_path, "a.txt", content, encoding=encoding) == [first, text]


@pytest.mark.parametrize(
    "text", ["\x1b[1m", "~{<:Ky~} +AGEAYgBj-", "%PDF-1.4", "<meta charset=gbk>é"]
)
def test_utf8_that_looks_like_something_else(tmp_path, text):
    assert load(tmp_path, "a.txt", text) == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accent_at_the_end_of_a_long_file(tmp_path, caplog, encoding):
    text = ["A line of plain text. " * 1000] * 12 + ["Un café"]
    assert load(tmp_path, "a.txt", "\n".join(text).encode(encoding)) == text
    assert ("line 13 should not hold 'café'" in caplog.text) == (encoding == "cp1252")


GOOD = '{"text": "fine"}\n\n'


@pytest.mark.parametrize(
    ("name", "content", "line", "problem"),
    [
        ("a.jsonl", GOOD + '{"text": "cut\n' + GOOD, 3, "not valid JSON"),
        ("a.jsonl", GOOD + '{"text": "open"\n' + GOOD, 3, "not valid JSON"),
        ("a.jsonl", GOOD + '{"body": "x"}', 3, "this one has ['body']"),
        ("a.jsonl", GOOD + '{"text": " "}', 3, "'text' is missing or empty"),
        ("a.jsonl", GOOD + '{"text": "a", "text": "b"}', 3, "'text' appears twice"),
        ("a.jsonl", GOOD + '{"text": "a", "Text": "b"}', 3, "'text' appears twice"),
        ("a.jsonl", GOOD + '{"text": "\\ud83d"}', 3, "surrogate"),
        ("a.jsonl", GOOD + "42", 3, "must be an object"),
        ("a.jsonl", GOOD + '{"prompt": "a", "completion": null}', 3, "'completion' is missing"),
        ("a.jsonl", GOOD + '{"prompt": "a", "completion": [1]}', 3, "must be text"),
        ("a.jsonl", GOOD + '{"messages": [{"role": "cat", "content": "a"}]}', 3, "is 'cat'"),
        ("a.jsonl", GOOD + '{"messages": [{"role": "user", "content": "a"}]}', 3, "no answer"),
        ("a.json", '[\n{"text": "a"},\n{"text": true}\n]', "1, record 2", "must be text"),
        ("a.json", '{"rows": [\n{"text": "a"},\n\n{}\n]}', "1, record 2", "a record needs"),
        ("a.json", '[\n{"text": "a"}\n{"text": "b"}]', 3, "Expecting ',' delimiter"),
        ("a.json", '[{"text": "a"}, {"text": "a", "text": "b"}]', "1, record 2", "appears twice"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', 1, "keep only the one"),
        ("a.jsonl", GOOD + '{"prompt": "a", "completion": NaN}', 3, "is nan, not text"),
        ("a.jsonl", GOOD + answered(weight=0.5), 3, "must be 0 or 1, not 0.5"),
        ("a.jsonl", GOOD + answered(weight=0), 3, "no answer"),
        ("a.jsonl", GOOD + answered(tool_calls=[{"id": "1"}]), 3, "calls tools"),
        ("a.jsonl", GOOD + answered(function_call={"name": "f"}), 3, "calls tools"),
        ("a.jsonl", GOOD + answered(content=[{"type": "thought", "text": "a"}]), 3, "'thought'"),
        ("a.csv", "messages,system\n[],S\n", 2, "must be a list of messages"),
        ("a.csv", 'prompt,completion\n"a\nb",c\nd,e,f\n', 4, "more cells"),
        ("a.csv", 'Title\nprompt,completion\na,b\n"c,d\ne,f\n', 4, "quotation mark"),
        ("a.csv", "prompt;completion\r\na;b\r\n\r\nc\r\n", 4, "'completion' is missing"),
        ("a.csv", "prompt, completion\na, b\nc,     d\n", 3, "may be indentation"),
        ("a.csv", "a,b\nc,d\n", 1, "needs a header"),
        ("a.txt", "one\ntwo\nthree\0\n", 3, "NUL byte"),
        ("a.txt", "Thé\nUn café crème\n".encode() + b"Voil\xe0\n", 1, "reads as UTF-8"),
        ("a.txt", "a\nюлия\n".encode("cp1251"), 2, "save the file as UTF-8"),
    ],
)
def test_broken_record_names_its_file_and_line(tmp_path, name, content, line, problem):
    with pytest.raises(InputError, match=f"{name}:{line}: .*{re.escape(problem)}"):
        load(tmp_path, name, content)


def test_unusable_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.jsonl holds no examples"):
        load(tmp_path, "a.jsonl", "\n")
    with pytest.raises(InputError, match=r"a\.xlsx: .*\.csv"):
        load(tmp_path, "a.xlsx", b"PK")
    with pytest.raises(InputError, match="klingon is not a known encoding"):
        load(tmp_path, "a.txt", "a", encoding="klingon")
    with pytest.raises(InputError, match=r"b\.csv: No such file"):
        dataset.load(str(tmp_path / "b.csv"))
    with pytest.raises(InputError, match=r"(?s)a\.jsonl:10: .*and 5 more"):
        load(tmp_path, "a.jsonl", "{}\n" * 15)


TYPED = "prompt,completion,context\n a ,007,NA\nb,1.50,None\n"
TYPED_JSON = """{"prompt": " a ", "completion": "007", "context": "NA"}
{"prompt": "b", "completion": 1.50, "context": "None"}"""
CARD = "---\nconfigs:\n- config_name: default\n  data_files: a.csv\n  sep: ':'\n---\n"
FOLDERS = {
    "table": {"train.csv": TYPED.encode("utf-16"), "test.csv": b"text\nc\n"},
    "json": {"a.jsonl": TYPED_JSON.encode()},
    "compressed": {"train.csv.gz": gzip.compress(TYPED.encode())},
    "described": {"a.csv": TYPED.replace(",", ":").encode(), "README.md": CARD.encode()},
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_text_in_a_folder_is_kept_as_it_stands(tmp_path, monkeypatch, caplog, kind):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "set").mkdir()
    for name, content in FOLDERS[kind].items():
        (tmp_path / "set" / name).write_bytes(content)
    found = [[m.content for m in e.content] for e in dataset.load(str(tmp_path / "set"))]
    assert found == [[" a \n\nNA", "007"], ["b\n\nNone", "1.50"]]
    assert ("test.csv" in caplog.text) == (kind == "table")


@pytest.mark.slow
def test_other_names_go_to_the_datasets_library(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "set").mkdir()
    content = FILES["chats.jsonl"] + '{"messages": null}\n'
    (tmp_path / "set/train.jsonl.gz").write_bytes(gzip.compress(content.encode()))
    assert [example.content for example in dataset.load(str(tmp_path / "set"))] == CHATS
    with pytest.raises(InputError, match="nobody/nothing is neither a file nor a data set"):
        dataset.load("nobody/nothing")


def test_no_held_out_example_is_trained_on():
    examples = [dataset.Example(str(n), str(n % 40)) for n in range(120)]
    training, held = dataset.hold_out(examples, seed=1)
    assert (len(training), len(held)) == (114, 2)
    assert not {e.content for e in training} & {e.content for e in held}
    with pytest.raises(InputError, match="two different examples"):
        dataset.hold_out(examples[::40], seed=1)


def test_default_set_repeats_and_its_queries_run():
    assert text_to_sql.generate() == text_to_sql.generate() != text_to_sql.generate(seed=1)
    for _, (question, answer) in dataset.load(None):
        table, columns = re.match(r"Table (\w+) has the columns (.*?)\.", question.content).groups()
        database = sqlite3.connect(":memory:")
        database.execute(f"CREATE TABLE {table} ({columns})")
        assert database.execute(answer.content).description
        database.close()


def learned(content, template=CHATML, length=200):
    """Each sequence's text, and the part of it that has a loss."""
    tokenizer = make_tokenizer(template)
    return [
        (tokenizer.decode(ids), tokenizer.decode([x for x in labels if x != packing.IGNORED]))
        for ids, labels in packing.tokenize([dataset.Example("a:7", content)], tokenizer, length)
    ]


LONG_CHAT = tuple(map(Message, ["user", "assistant"] * 2, "abcd"))


def test_loss_is_on_the_answers():
    text = "<s>user\na</s>\n<s>assistant\nb</s>\n<s>user\nc</s>\n<s>assistant\nd</s>\n"
    assert learned(LONG_CHAT) == [(text, "b</s>\nd</s>\n")]
    text = "<s>User: a\nAssistant: b</s>User: c\nAssistant: d</s>"
    assert learned(LONG_CHAT, template=None) == [(text, " b</s> d</s>")]


def test_answer_of_weight_0_is_only_context(tmp_path):
    chat = [message._asdict() for message in LONG_CHAT]
    chat[1]["weight"] = 0
    (content,) = load(tmp_path, "a.jsonl", lines([chat]))
    assert learned(content) == [(learned(LONG_CHAT)[0][0], "d</s>\n")]


def test_answers_that_a_template_rewrites_are_learned_as_generated():
    template = (
        "{% for m in messages %}{{ '?' if loop.last and m.role == 'assistant' else '' }}"
        "{{ m.content }}.{% endfor %}"
    )
    assert learned(LONG_CHAT, template) == [("a.?b.", "?b."), ("a.b.c.?d.", "?d.")]


def test_long_text_is_split_and_long_chats_are_cut(caplog):
    assert learned("abcdefg", length=4) == [("abcd", "bcd"), ("defg", "efg"), ("g</s>", "</s>")]
    assert [answers for _, answers in learned(LONG_CHAT, length=22)] == ["b</s>"]
    assert "cut short" in caplog.text
    with pytest.raises(InputError, match="a:7: no answer starts within 8 tokens"):
        learned(LONG_CHAT, length=8)
    with pytest.raises(InputError, match=r"a:7: .*no chats"):
        learned(LONG_CHAT, "{{ raise_exception('no chats') }}")


def random_sequences(count):
    rng = random.Random(0)
    all_ids = [rng.choices(range(2, 200), k=rng.randint(2, 16)) for _ in range(count)]
    return [packing.Tokens(ids, [packing.IGNORED, *ids[1:]]) for ids in all_ids]


def test_packing_keeps_every_token_in_full_batches_of_one_shape():
    sequences = random_sequences(200)
    rows = packing.pack(sequences, 32, pad=1, batch=4, share=True)
    assert len(rows) % 4 == 0 and len(rows) <= sum(len(ids) for ids, _ in sequences) / 32 + 5
    assert {column.shape for row in rows for column in row.values()} == {(32,)}
    starts = torch.cat([row["position_ids"] for row in rows]).eq(0).nonzero().flatten()
    pieces = torch.cat([row["input_ids"] for row in rows]).tensor_split(starts[1:])
    assert sorted(p.tolist() for p in pieces if p[0] != 1) == sorted(ids for ids, _ in sequences)


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gpt2"])
def test_packed_examples_have_the_loss_that_they_have_alone(kind):
    model, sequences = make_model(kind, use_cache=False).eval(), random_sequences(6)
    alone = sum(
        model(torch.tensor([ids]), labels=torch.tensor([labels]), num_items_in_batch=1).loss
        for ids, labels in sequences
    )
    assert packing.keeps_examples_apart(model.to("neuron"))
    rows = packing.pack(sequences, 32, pad=1, batch=4, share=True)
    batch = {k: v.to("neuron") for k, v in torch.utils.data.default_collate(rows).items()}
    torch.testing.assert_close(model(**batch, num_items_in_batch=1).loss.cpu(), alone)


def test_model_that_ignores_positions_is_found_out():
    assert not packing.keeps_examples_apart(make_model("bloom").to("neuron"))
