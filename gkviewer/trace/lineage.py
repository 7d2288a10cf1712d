"""Which nodes stand for which, from step to step."""

from collections.abc import Iterable

from gkviewer.trace.trace import Step


def parents_in(step: Step) -> dict[int, tuple[int, ...]]:
    """For each node that the step made, or merged others into: the nodes that it stands for from now on."""
    gone = tuple(id for id in step.matched if id in step.edit and step.edit[id][1] is None)
    made = (id for id, (old, _) in step.edit.items() if old is None)
    parents = {id: (step.copies[id],) if id in step.copies else gone or step.matched for id in made}
    if step.merged_into is not None:
        parents[step.merged_into] = (step.merged_into, *gone)
    return parents


def origins_after(steps: Iterable[Step]) -> dict[int, frozenset[int]]:
    """For each node that these steps made or merged into: those from before them all that it stands for."""
    origins: dict[int, frozenset[int]] = {}
    for step in steps:
        parents = parents_in(step)
        # By identity, since thousands of nodes may share one tuple of thousands, which is hashed anew each time.
        distinct = {id(ids): ids for ids in parents.values()}
        unions = {key: frozenset().union(*(origins.get(old, (old,)) for old in ids)) for key, ids in distinct.items()}
        origins |= {new: unions[id(ids)] for new, ids in parents.items()}
    return origins
