"""Which nodes stand for which, from step to step."""

from collections.abc import Iterable

from gkviewer.rewrite.trace import Step


def parents_in(step: Step) -> dict[int, tuple[int, ...]]:
    """For each node that the step made, or merged others into: the nodes that it stands for from now on."""
    gone = tuple(id for id in step.matched if id in step.edit and step.edit[id][1] is None)
    made = (id for id, (old, _) in step.edit.items() if old is None)
    parents = {id: (step.copies[id],) if id in step.copies else gone or step.matched for id in made}
    if (kept := step.bindings.get("kept")) is not None:
        parents[kept] = (kept, *gone)
    return parents


def origins_after(steps: Iterable[Step]) -> dict[int, frozenset[int]]:
    """For each node that these steps made or merged into: those from before them all that it stands for."""
    origins: dict[int, frozenset[int]] = {}
    for step in steps:
        unions: dict[tuple[int, ...], frozenset[int]] = {}
        parents = parents_in(step)
        for ids in set(parents.values()):
            unions[ids] = frozenset().union(*(origins.get(id, (id,)) for id in ids))
        origins |= {id: unions[ids] for id, ids in parents.items()}
    return origins
