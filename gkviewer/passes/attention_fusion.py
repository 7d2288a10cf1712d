"""Replaces attention that is written out, as two products around a Softmax, with one operator."""

from collections.abc import Callable

from gkviewer.analysis.uses import reads_written_parameter
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, as_tensor
from gkviewer.ops.elementwise import Neg
from gkviewer.ops.layout import Reshape
from gkviewer.ops.nn.fused_attention import FusedAttention
from gkviewer.ops.operator import Expr, Ref
from gkviewer.passes.attention_sites import AttentionSite, Operand, ScoreMask
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule

_OTHER_MATHS = "the fused operator would compute something else"
OVER_KEYS = Guard("softmax-over-keys", "The Softmax is over the last axis, which is the keys'.", fixed=_OTHER_MATHS)
PLAIN_SCORES = Guard(
    "plain-scores",
    "The scores are only scaled by a number and then masked, and the weights are only cast or have NaN made 0.",
    fixed=_OTHER_MATHS,
)
MATCHING_HEADS = Guard(
    "matching-heads",
    "Queries, keys and values are floats of one dtype and one batch, and heads share keys in equal groups.",
    fixed=_OTHER_MATHS,
)
PRIVATE_SCORES = Guard(
    "private-scores",
    "Nothing else reads the scores or the weights, as a backward pass does.",
    fixed="they would have to be computed a second time",
)
_PATTERN = """\
scores = MatMul(query, Transpose(key)) * scale + mask
MatMul(Softmax(scores), value)"""
FUSE = describe_rule(
    "fuse-attention",
    "Two products around a Softmax, with their scales, masks, transposes and repeated heads → FusedAttention",
    "rounding",
    [OVER_KEYS, PLAIN_SCORES, MATCHING_HEADS, PRIVATE_SCORES],
    _PATTERN,
)


def _over_keys(site: AttentionSite) -> Refusal | None:
    softmax = site.softmax
    rank = softmax.type.rank if isinstance(softmax.type, TensorType) else 0
    if list(softmax.attrs["axes"]) in ([-1], [rank - 1]):
        return None
    return Refusal(f"it is over the axes {list(softmax.attrs['axes'])}", softmax)


def _plain_scores(site: AttentionSite) -> Refusal | None:
    if site.stranger is None:
        return None
    name = site.stranger.shown_name
    if site.stranger.op in ("Mul", "Div"):
        return Refusal(f"{name} is no scaling of the unmasked scores by one constant", site.stranger)
    return Refusal(f"the fused operator has no place for {name}", site.stranger)


def _matching_heads(site: AttentionSite) -> Refusal | None:
    if not site.operands:
        return Refusal("the queries, keys and values are not all known to be matrices", site.softmax)
    query, key, value = (operand.shape for operand in site.operands)
    dtypes = {as_tensor(operand.node.type).dtype for operand in site.operands}
    if len(dtypes) > 1 or not all(dtype.is_float for dtype in dtypes):
        return Refusal(f"its operands are {' and '.join(sorted(dtypes))}", site.softmax)
    if site.batch_and_heads and not (site.has_equal_ranks and tuple(query[:-2]) == site.batch_and_heads):
        return Refusal("a product broadcasts an operand over a batch that is merged with the heads", site.softmax)
    heads = (query[-3], key[-3]) if len(query) == len(key) > 2 else (1, 1)
    are_grouped = all(isinstance(size, int) and size for size in heads) and heads[0] % heads[1] == 0
    has_same_batch = len(query) == len(key) and query[:-3] == key[:-3] and key[:-2] == value[:-2]
    if has_same_batch and (are_grouped or heads[0] == heads[1]):
        return None
    shapes = f"the queries are {query}, the keys {key} and the values {value}"
    return Refusal(f"{shapes}, which are not known to have one batch".replace("'", ""), site.softmax)


def _private_scores(site: AttentionSite) -> Refusal | None:
    graph = site.graph
    assert site.last
    inside = {node.id for node in (*site.between, *site.around, site.last)}
    for node in site.between:
        if outside := sorted(graph.users(node.id) - inside):
            reader = graph[outside[0]]
            return Refusal(f"{reader.shown_name} also reads {node.shown_name}", node, reader)
    for node in (*(operand.node for operand in site.operands), *(mask.node for mask in site.masks)):
        if node.id in inside or reads_written_parameter(graph, node.id):
            return Refusal(f"{node.shown_name} comes of the scores, or is a parameter that is updated", node)
    return None


_CHECKS: list[tuple[Guard, Callable[[AttentionSite], Refusal | None]]] = [
    (OVER_KEYS, _over_keys),
    (PLAIN_SCORES, _plain_scores),
    (MATCHING_HEADS, _matching_heads),
    (PRIVATE_SCORES, _private_scores),
]


def _operand(operand: Operand) -> Expr:
    return Reshape(Ref(operand.node), shape=operand.reshaped) if operand.reshaped else Ref(operand.node)


def _mask(site: AttentionSite, mask: ScoreMask) -> Expr:
    x: Expr = Ref(mask.node)
    if site.batch_and_heads and mask.has_merged_heads and x.rank == 3 and x.shape[0] != 1:
        x = Reshape(x, shape=[*site.batch_and_heads, *x.shape[1:]])
    return Neg(x) if mask.is_subtracted else x


def _fused(site: AttentionSite) -> Expr:
    assert site.last
    perms = [None if each.perm == sorted(each.perm) else each.perm for each in site.operands]
    fused = FusedAttention(
        *map(_operand, site.operands),
        *(_mask(site, mask) for mask in site.masks),
        scale=site.scale,
        masks=[mask.kind for mask in site.masks],
        fills=[mask.fill for mask in site.masks],
        blank=site.blank,
        query_perm=perms[0],
        key_perm=perms[1],
        value_perm=perms[2],
        result_perm=site.result_perm,
    )
    return Reshape(fused, shape=as_tensor(site.last.type).shape) if site.operands[2].reshaped else fused


def _try(driver: Driver, softmax: Node) -> None:
    site = AttentionSite.around_softmax(driver.graph, softmax)
    if site is None:
        return
    subject = subject_of(driver.graph, softmax)
    matched = list(dict.fromkeys(node.id for node in (site.last or softmax, *site.between, *site.around)))
    for guard, check in _CHECKS:
        if refusal := check(site):
            driver.decline(FUSE, guard, refusal, matched, subject=subject)
            return
    assert site.last
    bindings = dict(zip(("query", "key", "value"), (operand.node.id for operand in site.operands), strict=True))
    with driver.step(FUSE, subject, matched, bindings) as editor:
        (fused,) = editor.build([_fused(site)], softmax)
        if driver.graph[fused].type != site.last.type:  # a symbol may have another name
            editor.update(fused, type=site.last.type)
        editor.replace_uses(site.last.id, fused)


def _run(driver: Driver) -> None:
    for id in [node.id for node in driver.graph.order() if node.op == "Softmax"]:
        if id in driver.graph:
            _try(driver, driver.graph[id])


PASS = Pass(
    "attention-fusion", "Makes one operator of attention, so that its scores need not be stored.", _run, (FUSE,)
)
