"""Writes docs/passes.md and docs/miscompiles.md from the code. Run it with .venv/bin/python.

A test checks that the pages are current. With --pictures, it also draws each pass's example anew.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gkviewer.formats.loading import load
from gkviewer.passes.pipeline import PIPELINE, run_pipeline
from gkviewer.rewrite.driver import Pass
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES, Example

DOCS = Path(__file__).resolve().parents[1] / "docs"
PICTURED = {"batch-norm-fusion": "batch_norm_mixed.mindir", "cluster": "mlp_train_adam.mindir"}
"""Where a pass's own first example is too large or too plain to print."""

PASSES_HEAD = """\
# Passes, rules and guards

`scripts/pass_pages.py` writes this page from the code, and ends it with `scripts/pass_notes.md`.
The passes run in this order, and each rewrite is one step.
[MindSpore's passes](mindspore.md) has their maths, and where they differ from the originals.

A guard declines a match that would be unsound or would not pay. One that *repairs* changes the rewrite instead.
`--unguard NAME` switches a guard off in every pass that has it. A rule's effect on numbers is `exact`, `rounding`,
`fast-math` (it assumes finite values, or a zero accumulator, if `--fast-math` is given) or `lossy`."""

PASSES_TAIL = Path(__file__).with_name("pass_notes.md").read_text(encoding="utf-8").strip()

MISCOMPILES_HEAD = """\
# Miscompiles

`scripts/pass_pages.py` writes this page from the gallery. Each file in `resources/miscompiles` is right with its guard
on, and wrong with it off, where the rewrite is MindSpore's own. Open one from the Examples menu, or run:

```sh
scripts/run compare resources/miscompiles/add_zero_broadcasts.gk --passes arithmetic-simplify --unguard keeps-shape
```

Two faults cannot show here as they do in MindSpore:

- Adam on fp16 tensors has no kernel there. Here one is generated for any dtype, so `fp32-only` prevents no fault.
- Three constant factors rotate for ever there even if they are single fp16 numbers. Here those fold, and only
  constants whose shapes keep them apart rotate."""


def cell(text: str) -> str:
    return text.replace("|", "\\|").replace("*", "\\*").replace("\n", " ")


def table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section(pass_: Pass) -> Iterator[str]:
    yield f"## `{pass_.name}`"
    yield pass_.about + ("" if pass_.default else f" It is off unless you give `--with {pass_.name}`.")
    yield f'<img src="images/passes/{pass_.name}.png" alt="One step of {pass_.name}" width="620">'
    guards = {guard: info for info in pass_.rules for guard in info.guards}
    rows = [[f"`{info.name}`", cell(info.about), info.numerics] for info in pass_.rules]
    yield table(["Rule", "Does", "Numbers"], rows)
    for info in (info for info in pass_.rules if "\n" in info.pattern):
        yield f"`{info.name}` matches:\n\n```\n{info.pattern}\n```"
    rows = []
    for (name, about), info in guards.items():
        users = [f"`{other.name}`" for other in pass_.rules if (name, about) in other.guards]
        fixed = dict(info.fixed_guards).get(name)
        note = f" It cannot be switched off, since {fixed}." if fixed else ""
        rows.append([f"`{name}`", cell(about + note), "all" if len(users) == len(pass_.rules) else ", ".join(users)])
    if rows:
        yield table(["Guard", "Requires", "Of rules"], rows)


def miscompiles() -> Iterator[str]:
    for name in dict.fromkeys(example.pass_name for example in MISCOMPILES):
        yield f"## `{name}`"
        rows = [
            [
                f"`{each.path.stem}`",
                f"`{each.guard}`, with `--fast-math`" if each.fast_math else f"`{each.guard}`",
                cell(" ".join(each.story)),
            ]
            for each in MISCOMPILES
            if each.pass_name == name
        ]
        yield table(["File", "Guard", "What goes wrong"], rows)


def pages() -> dict[str, str]:
    passes = [PASSES_HEAD, *(part for pass_ in PIPELINE for part in section(pass_)), PASSES_TAIL]
    parts = {"passes.md": passes, "miscompiles.md": [MISCOMPILES_HEAD, *miscompiles()]}
    return {name: "\n\n".join(page) + "\n" for name, page in parts.items()}


def example_of(pass_: Pass) -> Example:
    own = next(example for example in EXAMPLES if example.pass_name == pass_.name)
    return replace(own, file=PICTURED.get(pass_.name, own.file))


def draw_pictures() -> None:
    from gkviewer.drawing.diagram.view import View
    from gkviewer.drawing.diagram.view_state import ViewState
    from gkviewer.gui.headless.graph_pictures import save_graph

    folder = DOCS / "images" / "passes"
    folder.mkdir(exist_ok=True)
    for example in map(example_of, PIPELINE):
        trace = run_pipeline(load(example.path), example.options)
        print(save_graph(trace, ViewState(example.place_in(trace)[0], View()), folder / f"{example.pass_name}.png"))


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
    if "--pictures" in sys.argv:
        draw_pictures()
