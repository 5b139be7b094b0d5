"""Cuts Markdown notes into passages: one for each block, under the headings above it."""

from pathlib import Path

from markdown_it import MarkdownIt


def read_folder(folder: Path) -> list[dict]:
    passages = [
        {"text": text, "payload": {"file": path.relative_to(folder).as_posix(), "line": line}}
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in (".md", ".markdown")
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        for line, text in read_note(path)
    ]
    if not passages:
        raise ValueError(f"There are no Markdown notes in {folder}. Name a folder that has some.")
    return passages


def read_note(path: Path) -> list[tuple[int, str]]:
    """Each passage, with the number of its first line."""
    try:
        source = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    lines, tokens = source.split("\n"), MarkdownIt().parse(source)
    headings: dict[str, str] = {}
    passages = []
    for position, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            headings = {tag: title for tag, title in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[position + 1].content
        elif token.map and token.level == 0 and token.type != "hr":
            start, end = token.map
            block = "\n".join(line.rstrip() for line in lines[start:end]).strip()
            passages.append((start + 1, f"{' > '.join(headings.values()) or path.stem}: {block}"))
    return passages
