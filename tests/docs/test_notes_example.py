"""The notes example, with real embeddings and a script in place of the chat model."""

import runpy
import shutil
from pathlib import Path

import pytest

from thena_core.testing import ScriptedProvider

EXAMPLE = Path(__file__).parents[2] / "docs/examples/notes"


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    return runpy.run_path(str(EXAMPLE / "notes.py"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_notes_are_cut_under_their_headings(example, tmp_path, encoding):
    note = (
        "# Office\n\n## Lunch\n\nCafé Müller\n\n```sh\n# soup\n\nls\n```\n\n## Keys\n\n- Ask Ada.\n"
    )
    (tmp_path / "a.md").write_text(note, encoding=encoding, newline="\r\n")
    assert [(p["payload"]["line"], p["text"]) for p in example["read_folder"](tmp_path)] == [
        (5, "Office > Lunch: Café Müller"),
        (7, "Office > Lunch: ```sh\n# soup\n\nls\n```"),
        (15, "Office > Keys: - Ask Ada."),
    ]


def test_a_folder_without_notes_is_an_error(example, tmp_path):
    with pytest.raises(ValueError, match="no Markdown notes"):
        example["read_folder"](tmp_path / "missing")


@pytest.mark.model
async def test_the_model_reads_the_note_that_fits_until_it_is_deleted(example, tmp_path, capsys):
    folder = shutil.copytree(EXAMPLE / "sample", tmp_path / "notes")

    async def ask(question):
        model = ScriptedProvider("So the notes say.")
        await example["answer"](folder, question, model)
        return model.requests[0].messages[-1].text, capsys.readouterr().out.splitlines()

    read, printed = await ask("How do I get on the internet?")
    assert "Heron" in read and "Priya" not in read
    assert printed[0] == "Read 7 passages." and printed[1].startswith("Source: office.md, line 5")
    read, printed = await ask("Who reimburses my costs?")
    assert "Priya" in read and printed[0].startswith("Source: travel.md, line 7")
    (folder / "travel.md").unlink()
    read, printed = await ask("Who reimburses my costs?")
    assert "Priya" not in read and printed[-1] == "Answer: So the notes say."


def test_a_note_in_another_encoding_is_named(example, tmp_path):
    (tmp_path / "a.md").write_text("Café", encoding="utf-16")
    with pytest.raises(ValueError, match="a.md is not UTF-8"):
        example["read_folder"](tmp_path)
