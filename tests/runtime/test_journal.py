import pytest

from sequent_runtime.errors import UserError
from sequent_runtime.journal import open_journal, read_journal

RECORDS = [{"text": "é\n\u2028" * 3}, {"text": "b"}]


def test_a_file_cut_anywhere_keeps_its_whole_records_and_takes_more(tmp_path):
    path = tmp_path / "journal.jsonl"
    with open_journal(path) as journal:
        for record in RECORDS:
            journal.append(record)
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        kept = RECORDS[: whole[:length].count(b"}")]
        assert list(read_journal(path, dict)) == kept
        with open_journal(path) as journal:
            journal.append({"new": 1})
        assert list(read_journal(path, dict, complete=True)) == [*kept, {"new": 1}]


def test_a_torn_line_longer_than_a_block_is_dropped(tmp_path):
    path = tmp_path / "journal.jsonl"
    path.write_bytes(b'{}\n{"text": "' + b"x" * 300_000)
    with open_journal(path):
        assert path.read_bytes() == b"{}\n"


def test_damage_in_the_middle_is_named_by_its_line(tmp_path):
    path = tmp_path / "journal.jsonl"
    path.write_text("{}\n\n{oops\n{}\n")
    with pytest.raises(UserError, match=r"journal\.jsonl, line 3"):
        list(read_journal(path, dict))


def test_there_is_one_writer(tmp_path):
    with open_journal(tmp_path / "j"), pytest.raises(UserError, match="another process"):
        open_journal(tmp_path / "j").__enter__()
