"""Finding a place of one trace in another of the same graph."""

from gkviewer.trace.trace import Decline, PassRecord, Place, Step, Trace


def same_place(other: Trace, here: Step | Decline | PassRecord | None, position: int) -> Place:
    """The same site if the other trace has it, rewritten or not, and else where its pass would be."""
    if here is None:
        return 0, None
    name = here.name if isinstance(here, PassRecord) else here.pass_name
    record = next((record for record in other.passes if record.name == name), None)
    if record is None:
        return min(position, len(other.steps)), None
    if isinstance(here, PassRecord):
        return record.last_step, None

    def similarity(site: Step | Decline) -> tuple[bool, bool, int]:
        same_nodes = site.matched[:1] == here.matched[:1]
        number = site.number if isinstance(site, Step) else site.step
        return site.subject == here.subject, same_nodes, -abs(number - position)

    sites: list[Step | Decline] = [*(other.steps[number - 1] for number in record.steps), *record.not_applied]
    best = max(sites, key=similarity, default=None)
    if best is None or not any(similarity(best)[:2]):
        return record.last_step, None
    return (best.number, None) if isinstance(best, Step) else (best.step, best)
