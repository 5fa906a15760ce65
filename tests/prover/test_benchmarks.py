# ruff: noqa: E501
import json
import re
from collections import Counter

import pyarrow
import pyarrow.parquet
import pytest

from sequent_prover.answers.rules import reading
from sequent_prover.problems.catalog import load_catalog
from sequent_prover.problems.generated.fragments import FRAGMENTS
from sequent_prover.problems.generated.generate import structure
from sequent_prover.problems.generated.parts import WORDS
from sequent_prover.problems.load import load_problems
from sequent_prover.problems.overlap import HeldOut
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_prover.problems.sources import Sources
from sequent_runtime.errors import UserError
from tests.support.files import write_lines

CHOICES = {"text": ["x", "y"], "label": ["1", "2"]}
STORY = {
    "story": ["S."],
    "questions": [
        {"question": "Q", "q_type": "FR", "answer": [1, 0], "candidate_answers": ["left", "above"]}
    ],
}
# Invented records in the published layouts, and in the hub's. Each gives one problem: its answer, then its options.
LAYOUTS = [
    ("gsm8k", "a.jsonl", {"question": "Q", "answer": "LEAK\n#### 2,125"}, "2125"),
    ("proofwriter", "a.json", {"id": "i", "context": "C", "question": "Is the following statement true, false, or unknown? Q", "answer": "C"}, "Unknown"),
    ("proofwriter", "a.parquet", {"id": "i", "theory": "C", "question": "Q", "answer": "False"}, "False"),
    ("prontoqa", "a.json", {"id": "i", "context": "C", "question": "Q", "answer": "A", "explanation": ["LEAK"]}, "True"),
    ("pararule_plus", "a.jsonl", {"id": "i", "context": "C", "questions": [{"id": "j", "text": "Q", "label": "false"}]}, "False"),
    ("bbh_date_understanding", "a.json", {"canary": "c", "examples": [{"input": "Q\nOptions:\n(A) x\n(B) y", "target": "(B)"}]}, "B x y"),
    ("bbh_navigate", "a.parquet", {"input": "Q\nOptions:\n- Yes\n- No", "target": "No"}, "No"),
    ("agieval_sat_math", "a.jsonl", {"passage": None, "question": "Q", "options": ["(A)x", "(C)z", "(B)y"], "label": "B", "answer": None, "other": {"solution": "LEAK"}}, "B x y z"),
    ("agieval_lsat_ar", "a.parquet", {"query": "C Q: Q Answer Choices: (A)x (B)y\nA: LEAK", "choices": ["(A)x", "(B)y"], "gold": [0]}, "A x y"),
    ("logiqa", "a.txt", "\nb\nC\nQ\nA.w\nC.y\nB? x\nD z\n", "B w x y z"),
    ("logiqa2", "a.txt", '{"id": 1, "text": "C", "question": "Q", "options": ["x", "y"], "answer": 0}', "A x y"),
    ("logiqa2_nli", "a.txt", '{"major_premise": [], "minor_premise": "C", "conclusion": "Q", "label": "not entailed"}', "not entailed"),
    ("lsat_lr", "a.parquet", {"context": "C", "question": "Q", "answers": ["x", "y"], "label": 0}, "A x y"),
    ("knights_and_knaves", "a.parquet", {"quiz": "Q", "solution_text": "Al is a knave.", "cot_head": "LEAK"}, "Al is a knave."),
    ("musr", "a.json", {"context": "C", "questions": [{"question": "Q", "choices": ["x", "y"], "answer": 0, "intermediate_trees": ["LEAK"]}]}, "A x y"),
    ("svamp", "a.json", {"ID": "i", "Body": "C", "Question": "Q", "Answer": 51.0, "Equation": "LEAK"}, "51"),
    ("multiarith", "a.json", {"iIndex": 0, "sQuestion": " Q ", "lSolutions": [39.0]}, "39"),
    ("asdiv", "a.xml", "<A><B><Problem ID='i'><Body>C</Body><Question>Q</Question><Answer>9 (figs)</Answer></Problem></B></A>", "9"),
    ("aime24", "a.parquet", {"ID": "i", "Problem": "Q", "Answer": "025", "Solution": "LEAK"}, "25"),
    ("amc23", "a.jsonl", {"id": 0, "problem": "Q", "answer": 0.0}, "0"),
    ("olympiadbench", "a.jsonl", {"id": 1, "context": None, "question": "Q", "final_answer": ["$69$,$84$"]}, "69,84"),
    ("stepgame", "a.json", {"0": {"story": ["C"], "question": "Q", "label": "left"}}, "left"),
    ("spartqa", "a.json", {"data": [STORY]}, "above, left"),
    ("spartqa", "a.parquet", {"story": "C", "question": "Q", "answer": "DK"}, "Unknown"),
    ("babi", "a.txt", "1 LEAK\n1 C\n2 Q?\tnone\t1\n3 LEAK\n", "0"),
    ("clutrr", "a.csv", ",id,story,query,target,text_target\n0,i,[C],\"('Al', 'Q')\",son,LEAK\n", "son"),
    ("strategyqa", "a.json", {"qid": "i", "question": "Q", "answer": False, "facts": ["LEAK"]}, "No"),
    ("arc_easy", "a.parquet", {"id": "i", "question": "Q", "choices": CHOICES, "answerKey": "2"}, "B x y"),
    ("openbookqa", "a.jsonl", {"question": {"stem": "Q", "choices": [{"text": "x", "label": "A"}, {"text": "y", "label": "B"}]}, "answerKey": "A"}, "A x y"),
    ("winogrande", "a.parquet", {"sentence": "Q _", "option1": "x", "option2": "y", "answer": "1"}, "A x y"),
    ("mmlu", "a.csv", 'Q,"w,",x,y,z,D\n', "D w, x y z"),
    ("mmlu", "b.csv", "Q, or R;w;x;y;z;d;\n", "D w x y z"),
    ("mmlu", "a.parquet", {"question": "Q", "choices": ["x", "y"], "answer": 1}, "B x y"),
    ("control", "a.jsonl", {"premise": "C", "hypothesis": "Q", "label": "c"}, "contradiction"),
    ("anli", "a.parquet", {"premise": "C", "hypothesis": "Q", "label": 1, "reason": "LEAK"}, "neutral"),
    ("logicnli", "a.json", {"0": {"facts": ["C"], "rules": ["R"], "statements": ["Q"], "labels": ["self_contradiction"]}}, "self_contradiction"),
    ("hotpotqa", "a.json", {"_id": "i", "context": [["T", ["C"]]], "question": "Q", "answer": "Latin"}, "Latin"),
    ("drop", "a.jsonl", {"context": "Passage: C\nQuestion: Q\nAnswer:", "completion": "LEAK", "ref_text": "2|two"}, "2"),
]  # fmt: skip


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
    else:
        write_lines(path, content)
    return str(path)


@pytest.mark.parametrize(
    ("name", "file", "record", "expected"), LAYOUTS, ids=[f"{row[0]} {row[1]}" for row in LAYOUTS]
)
def test_each_layout(tmp_path, name, file, record, expected):
    (problem,) = load_problems(
        [save(tmp_path / name / file, record if isinstance(record, str) else [record])]
    )
    assert " ".join([problem.answer, *problem.options]) == expected
    assert (problem.benchmark, problem.canary) == (name, name.startswith("bbh"))
    assert "Q" in problem.question and "LEAK" not in problem.prompt and "None" not in problem.prompt


def test_every_real_file_loads_whole(shared):
    """The counts are those of the README beside the files."""
    rows = re.findall(
        r"^\| `(\w+)` \|[^|]*\|[^|]*\|([^|]*)\|", (shared / "benchmarks/README.md").read_text(), re.M
    )
    nested = {"pararule_plus": 180, "logicnli": 200, "spartqa": 198}
    assert len(rows) == 60
    for name, cell in rows:
        for file, records, questions in re.findall(r"`([^`]+)`: (\d+) of[^(]*\((?:\w+; (\d+) q)?", cell):
            if "masked" not in file:
                problems = load_problems([str(shared / "benchmarks" / name / file)])
                assert len({each.id for each in problems}) == nested.get(name, int(questions or records)), (
                    file
                )
                assert all(each.benchmark == name and each.category for each in problems)
                assert all(reading(each, each.answer) is not None for each in problems)


def test_real_copies_of_one_benchmark_agree_and_are_found_to_overlap(shared):
    sources = Sources(data=str(shared / "benchmarks"))
    for name, copy in (("lsat_lr",) * 2, ("aqua_rat",) * 2, ("logiqa", "logiqa_en"), ("ar_lsat", "lsat_ar")):
        first, second = (load_problems([each], sources) for each in (name, f"agieval_{copy}"))
        assert all(map(HeldOut(second).overlap, first))
        assert sum(one.answer != other.answer for one, other in zip(first, second, strict=False)) <= 2
    for train, test in (
        ("folio:train", "folio"),
        ("ar_lsat:train", "ar_lsat"),
        ("zebralogic:train", "zebralogic"),
    ):
        assert not any(map(HeldOut(load_problems([test], sources)).overlap, load_problems([train], sources)))


def test_a_story_is_found_when_it_is_retold_and_boilerplate_is_not_a_story():
    def told(*numbers):
        return Problem(
            question=" ".join(f"This is sentence {n}." for n in numbers), answer="1", kind=AnswerKind.NUMBER
        )

    held_out = HeldOut([told(1, 2, 3, 4), *(told(7, 8, 9, 100 + n) for n in range(40))])
    assert held_out.overlap(told(1, 2, 3, 4)).reason == "shared_problem"
    assert held_out.overlap(told(3, 2, 1, 5)).reason == "shared_story"
    assert not held_out.overlap(told(7, 8, 9, 5)) and not held_out.overlap(told(1, 2, 5, 6))


@pytest.fixture
def repository(tmp_path):
    """In the hub's layout, with two configurations."""
    card = "".join(
        f"- config_name: {config}\n  data_files:\n"
        + "".join(f"  - split: {split}\n    path: {config}/{split}-*\n" for split in ("train", "test"))
        for config in ("main", "socratic")
    )
    save(tmp_path / "repo/README.md", f"---\nconfigs:\n{card}---\n")
    for name in ("main/train-0", "main/test-0", "main/test-1", "socratic/test-0"):
        save(tmp_path / f"repo/{name}.parquet", [{"question": name, "answer": "So\n#### 1"}])
    return tmp_path / "repo"


@pytest.mark.parametrize("has_card", [True, False])
def test_a_folder_in_the_hubs_layout(repository, has_card):
    if not has_card:
        (repository / "README.md").unlink()
    assert [each.question for each in load_problems([f"hf:{repository}:main"])] == [
        "main/test-0",
        "main/test-1",
    ]
    assert [each.question for each in load_problems([f"hf:{repository}:main:train"])] == ["main/train-0"]
    for wrong, message in (("main:dev", "no split 'dev', only"), ("other", "no configuration 'other'")):
        with pytest.raises(UserError, match=message):
            load_problems([f"hf:{repository}:{wrong}"])


def test_a_name_downloads_only_its_split(repository, monkeypatch):
    fetched = []
    names = [str(path.relative_to(repository)) for path in repository.rglob("*.*")]
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda repo, repo_type: names)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download",
        lambda repo, name, repo_type: fetched.append((repo, name)) or repository / name,
    )
    (problem,) = load_problems(["gsm8k:train"])
    assert (problem.benchmark, problem.category, problem.answer) == ("gsm8k", "arithmetic", "1")
    assert fetched == [("openai/gsm8k", "README.md"), ("openai/gsm8k", "main/train-0.parquet")]


def test_a_user_adds_a_benchmark_and_a_suite(sequent, tmp_path):
    save(
        tmp_path / "mine.toml",
        '[riddles]\ncategory = "fun"\nquestion = "text"\nanswer = "key[0]"\n[suites]\nboth = ["riddles", "gsm8k"]',
    )
    save(tmp_path / "data/riddles/test.jsonl", [{"text": f"R{n}", "key": ["7"]} for n in range(20)])
    save(tmp_path / "data/gsm8k/test.jsonl", [{"question": f"G{n}", "answer": "#### 1"} for n in range(20)])

    def draw(source, *flags):
        output = sequent(
            "problems", source, "--catalog", "mine.toml", "--data", "data", "--subset", 5, "--json", *flags
        )
        return [json.loads(line)["question"] for line in output.splitlines()]

    assert Counter(text[0] for text in draw("suite:both")) == {"R": 5, "G": 5}
    assert draw("suite:fun") == draw("suite:both")[:5] != draw("riddles", "--subset-seed", 1)
    assert "riddles" in sequent("benchmarks", "--catalog", "mine.toml")
    save(tmp_path / "data/riddles/test.jsonl", [{"text": "R", "key": ["7"]}, {"txt": "R", "key": ["7"]}])
    message = sequent("problems", "riddles", "--catalog", "mine.toml", "--data", "data", fails=True)
    assert "test.jsonl, line 2: cannot read its question: 'text' is undefined. It has 'txt', 'key'" in message


def test_no_record_is_dropped_in_silence(tmp_path, capsys):
    blank = {"question": "", "q_type": "Fr", "answer": ""}
    assert (
        len(
            load_problems(
                [save(tmp_path / "spartqa/a.json", [STORY | {"questions": [blank, *STORY["questions"]]}])]
            )
        )
        == 1
    )
    assert "Skipped 1 of the records" in capsys.readouterr().err
    twice = [{"id": 1, "problem": text, "answer": "1"} for text in ("P", "Q")]
    assert len({each.id for each in load_problems([save(tmp_path / "amc23/a.jsonl", twice)])}) == 2


def test_a_folder_that_only_has_a_benchmarks_name_is_the_users_own(tmp_path):
    (problem,) = load_problems([save(tmp_path / "control/mine.csv", "question,answer\nQ,1\n")])
    assert problem.benchmark == "mine"


def test_every_suite_names_benchmarks():
    catalog = load_catalog()
    assert all(
        member.partition(":")[0] in catalog.benchmarks
        for members in catalog.suites.values()
        for member in members
    )
    assert all(catalog.benchmarks[name].hub for name in catalog.suites["broad"])


@pytest.mark.parametrize("fragment", FRAGMENTS)
@pytest.mark.parametrize("difficulty", [1, 3])
def test_generated_problems_are_balanced_and_held_out_by_name_and_structure(fragment, difficulty):
    """Z3 confirms each answer as it is loaded."""
    train, test = (
        load_problems([f"generated:{fragment}:{split}:30:{difficulty}"]) for split in ("train", "test")
    )
    if train[0].kind is not AnswerKind.NUMBER:
        assert len(set(Counter(each.answer for each in train).values())) == 1
    assert max(Counter(each.answer for each in train).values()) <= (
        3 if train[0].kind is AnswerKind.NUMBER else 10
    )
    assert not {structure(each.question) for each in train} & {structure(each.question) for each in test}
    assert not set(re.findall(r"\w+", " ".join(each.question for each in train))) & set(WORDS["test"])


def test_every_reference_script_earns_gold(sequent, tmp_path, monkeypatch):
    monkeypatch.setattr("sequent_prover.teacher._HABITS", {"careful": 1})
    inputs = [f"generated:{fragment}:test:12" for fragment in FRAGMENTS]
    assert "84 gold" in sequent("rollout", *inputs, "--model", "scripted-teacher", "-k", 1, "--out", "run")
