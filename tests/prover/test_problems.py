import json

import pyarrow
import pyarrow.parquet
import pytest

from sequent_prover.problems.load import load_problems
from tests.support.files import read_lines, write_lines

ROWS = [
    {"id": "007", "question": 'Say "1, 2"; é\nthen add', "answer": "1.10"},
    {"id": "b", "question": "Is it so?", "answer": "yes"},
]
CSV = 'id,question,answer\n007,"Say ""1, 2""; é\nthen add",1.10\nb,Is it so?,yes\n'


@pytest.fixture
def load(sequent, tmp_path):
    def load(name, content, *flags, fails=False):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        output = sequent("problems", name, "--json", *flags, fails=fails)
        return output if fails else [json.loads(line) for line in output.splitlines()]

    return load


def parquet(rows):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


FILES = {
    "csv": ("p.csv", CSV),
    "BOM and CRLF": ("p.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
    "title and blank rows": ("p.csv", "My problems\n\n" + CSV.replace("\nb,", "\n,,\n\nb,")),
    "semicolons": ("p.csv", CSV.replace(",", ";").replace("1; 2", "1, 2")),
    "tabs": ("p.tsv", CSV.replace(",", "\t").replace("1\t 2", "1, 2")),
    "letter case": ("p.csv", CSV.replace("id,question,answer", "ID, Question ,ANSWER")),
    "jsonl": ("p.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)).replace('"1.10"', "1.10")),
    "json": ("p.json", json.dumps(ROWS, indent=2)),
    "parquet": ("p.parquet", parquet(ROWS)),
}


@pytest.mark.parametrize(("name", "content"), FILES.values(), ids=FILES)
def test_a_file_as_users_save_it_gives_the_same_problems(load, name, content):
    problems = load(name, content)
    assert [{key: problem[key] for key in ROWS[0]} for problem in problems] == ROWS
    assert [(problem["benchmark"], problem["kind"]) for problem in problems] == [
        ("p", "number"),
        ("p", "label"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "question,gold\na,b\n", "p.csv, line 1: there is no column 'answer'"),
        ("p.csv", "question,answer\na,b\nc,\n", "p.csv, line 3: the field 'answer' is empty"),
        ("p.csv", "question,answer\na,b,c\n", "p.csv, line 2: more cells than columns"),
        ("p.csv", 'question,answer\n"a,b\nc,d\n', "p.csv, line 2: this is not valid CSV"),
        (
            "p.csv",
            "id,question,answer\n1,a,b\n1,c,d\n",
            "line 3: the id '1' is already used at p.csv, line 2",
        ),
        ("p.csv", "question,answer\né,b\n".encode("cp1252"), "p.csv, line 2: this is not UTF-8"),
        ("p.csv", "question,options,answer\nq,a|b,1\n", "from 0 or from 1"),
        ("p.csv", "question,options,answer\nq,B|A,A\n", "could be option A or B"),
        (
            "p.jsonl",
            '{"question": "a", "answer": 1}\n{"question": \n{}',
            "p.jsonl, line 2: this is not valid JSON",
        ),
        ("p.jsonl", '{"question": "a"}', "p.jsonl, line 1: there is no field 'answer'"),
        ("p.jsonl", "[" * 100_000, "nested too deeply"),
        ("p.jsonl", json.dumps({"question": "a" * 10**6 + "a", "answer": 1}), "over the limit"),
        ("p.jsonl", "\n", "p.jsonl has no records"),
        ("p.parquet", "not parquet", "cannot read p.parquet"),
        ("p.xlsx", "", "expected a .jsonl"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(load, name, content, message):
    assert message in load(name, content, fails=True)


@pytest.mark.parametrize("options", ["red|blue", "\"['red', 'blue']\"", '"[""(A) red"", ""(B) blue""]"'])
@pytest.mark.parametrize("answer", ["B", "(b)", "Blue"])
def test_options_and_their_answer(load, options, answer):
    flags = ["--question-column", "text", "--answer-column", "gold"]
    (problem,) = load("p.csv", f"text,options,gold\nWhich?,{options},{answer}\n", *flags)
    assert (problem["options"], problem["answer"], problem["kind"]) == (["red", "blue"], "B", "choice")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_past_the_limit_is_refused(load, monkeypatch, form):
    monkeypatch.setattr("sequent_prover.files.MAX_FILE_BYTES", 20)
    assert "is over the limit" in load(*FILES[form], fails=True)


def test_ids_that_are_not_given_survive_reordering(load):
    rows = ["a,1", "b,2", "a,1"]
    forward, backward = (load("p.csv", "\n".join(["question,answer", *each])) for each in (rows, rows[1:]))
    assert len({problem["id"] for problem in forward}) == 3
    assert forward[1]["id"] == backward[0]["id"]


def test_text_cannot_drive_the_terminal(sequent, tmp_path):
    write_lines(tmp_path / "p.jsonl", [{"question": "\x1b[2J[bold]x", "answer": "a"}])
    assert "\\x1b[2J[bold]x" in sequent("problems", "p.jsonl")


def test_published_layouts(load):
    folio = {"premises": ["P.", "Q."], "premises-FOL": ["LEAK"], "conclusion": "R.", "label": "Unknown"}
    (problem,) = load("f.jsonl", json.dumps(folio))
    assert (problem["benchmark"], problem["answer"]) == ("folio", "Uncertain")
    assert problem["question"] == "Premises:\nP.\nQ.\n\nConclusion: R."

    flat = {"context": "C", "question": "Q", "answers": ["x", "y"], "label": 1, "id_string": "i"}
    nested = {
        "passage": "C",
        "questions": [{"id": "i", "question": "Q", "options": ["x", "y"], "answer": "B"}],
    }
    assert load("a.json", json.dumps([flat]), "--benchmark", "ar_lsat") == load(
        "a.json", json.dumps([nested])
    )

    zebra = {
        "id": "z",
        "size": "1*1",
        "puzzle": "P",
        "solution": {"header": ["House", "Pet"], "rows": [["1", "cat"]]},
    }
    (problem,) = load("z.parquet", parquet([zebra]))
    assert json.loads(problem["answer"]) == {"House 1": {"Pet": "cat"}}
    assert "Pet" in problem["instruction"]
    assert "masked" in load("z.jsonl", json.dumps(zebra).replace("cat", "___"), fails=True)


def test_the_two_layouts_of_the_real_lsat_test_set_agree(shared):
    nested, flat = (
        load_problems([str(shared / "benchmarks/ar_lsat" / name)])
        for name in ("AR_TestData.json", "test_ar.json")
    )
    answers = {problem.id: problem.answer for problem in nested}
    assert all(answers[problem.id] == problem.answer for problem in flat)


def test_generated_answers_agree_with_z3_and_the_splits_share_no_word(sequent, serve, tmp_path):
    assert "90 gold" in sequent(
        "rollout", "syllogisms:train:90", "--server", serve().url, "-k", 1, "--out", "r"
    )
    answers = [row["answer"] for row in read_lines(tmp_path / "r/trajectories.jsonl")]
    assert [answers.count(label) for label in ("True", "False", "Uncertain")] == [30, 30, 30]
    train, test = (
        {word.strip(".?") for problem in load_problems([source]) for word in problem.question.split()}
        for source in ("syllogisms:train:2000", "syllogisms:test:500")
    )
    assert train & test == {"Every", "No", "Is", "is", "a"}
