"""The figures as Markdown. `figures[row][contender]` has one figure for each round."""

from statistics import median

from environments import CONTENDERS
from work import WORK


def rounded(figure):
    return f"{figure:,.{0 if figure >= 100 else 1 if figure >= 3 else 2}f}"


def cell(rounds, unit):
    spread = (max(rounds) - min(rounds)) / 2 / median(rounds)
    return f"{rounded(median(rounds))} {unit}" + (f" ±{spread:.0%}" if rounds[1:] else "")


def ratio(row, peers, ours):
    best = min((row[peer] for peer in peers), key=median)
    each = [theirs / own for theirs, own in zip(best, row[ours], strict=True)]
    return f"**{median(best) / median(row[ours]):.1f}** ({min(each):.1f} to {max(each):.1f})"


def table(figures, names):
    lines = [["", *(WORK[row].title for row in figures)], ["---", *["---:"] * len(figures)]]
    for name in names:
        cells = [cell(row[name], WORK[key].unit) for key, row in figures.items()]
        lines.append([CONTENDERS[name].title, *cells])
    if peers := [name for name in names if CONTENDERS[name].peer]:
        for ours in (name for name in names if name.startswith("thena")):
            cells = [ratio(row, peers, ours) for row in figures.values()]
            lines.append([f"best peer ÷ {CONTENDERS[ours].title}", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
