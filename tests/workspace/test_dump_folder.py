import shutil
from pathlib import Path

import pytest

from gkviewer.formats.loading import read
from gkviewer.formats.mindspore.dump import folder as dump_files
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.support.errors import GkError
from gkviewer.workspace import sequence
from gkviewer.workspace.sequence import trace_folder
from tests.support_diff import assert_well_formed, counts, essence

DATA = Path(__file__).parents[1] / "data" / "diff"
CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "mindspore"
FIRST, SIMPLIFIED, LAST = (
    "opt_pass_0_simplify_data_structures_0027.ir",
    "opt_pass_1_opt_a_0030.ir",
    "14_validate_0090.ir",
)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "arith_dump", tmp_path / "dump")


def steps_of(trace, name):
    return [trace.steps[number - 1] for number in trace.record_of(name).steps]


def test_each_dump_is_a_pass_in_the_order_of_writing(folder):
    seen = []
    trace = trace_folder(folder, lambda trace: seen.append(len(trace.passes)))
    assert [(record.name, record.about, bool(trace.rule_counts(record))) for record in trace.passes] == [
        ("simplify_data_structures", FIRST, False),
        ("opt_a", SIMPLIFIED, True),
        ("validate", LAST, False),
    ]
    assert (seen, trace.graph.path, trace.problems) == ([1, 2, 3], folder, [])
    assert_well_formed(trace)
    assert essence(trace.graph_at()) == essence(read(folder / LAST))


def test_adding_zero_is_removed_in_a_step_of_its_own(folder):
    trace = trace_folder(folder)
    (step,) = [step for step in steps_of(trace, "opt_a") if step.note.startswith("Removed Add(a, 0.0).")]
    assert [trace.graph_at(step.number - 1)[id].op for id in step.matched] == ["Add"]


def test_graph_kernels_form_and_split_as_kernels():
    trace = trace_folder(DATA / "fusion_dump")
    loose, clustered, split = (record.kernels for record in trace.passes)
    assert clustered < split < loose
    assert any("→" in step.subject and "_fusion" in step.subject for step in steps_of(trace, "graph_kernel_cluster"))
    assert_well_formed(trace)


def test_other_files_are_skipped(folder):
    (folder / "actor_set").mkdir()
    (folder / "actor_set" / "0_actor_set_kernel_graph_0.ir").write_text("[Device tensor stores:3]\n")
    (folder / "14_validate_0089.dot").write_text("digraph {}")
    (folder / "loop").symlink_to(folder)
    assert [record.about for record in trace_folder(folder).passes] == [FIRST, SIMPLIFIED, LAST]


@pytest.mark.parametrize("name", [FIRST, SIMPLIFIED])
def test_a_damaged_dump_is_reported_and_the_rest_is_kept(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:4000])
    trace = trace_folder(folder)
    (failed,) = [record for record in trace.passes if record.failure]
    assert (failed.about, list(failed.steps), len(trace.passes)) == (name, [], 3)
    assert failed.failure.startswith(f"{name}: ")
    assert str(folder) not in failed.failure
    assert essence(trace.graph_at()) == essence(read(folder / LAST))


def test_a_file_that_repeats_the_one_before_is_not_parsed(folder, monkeypatch):
    shutil.copy(folder / SIMPLIFIED, folder / "opt_pass_2_opt_a_0031.ir")
    parsed = []
    monkeypatch.setattr(sequence, "read", lambda path: parsed.append(path.name) or read(path))
    assert [record.name for record in trace_folder(folder).passes][1:3] == ["opt_a", "opt_a-2"]
    assert parsed == [FIRST, SIMPLIFIED, LAST]


def test_nodes_that_stay_take_their_later_scopes(folder):
    (folder / LAST).unlink()
    (folder / SIMPLIFIED).write_text((folder / SIMPLIFIED).read_text().replace("(Default)", "(Default/moved)"))
    assert {node.scope for node in trace_folder(folder).graph_at().of_op("Tanh")} == {"Default/moved"}


def test_ranks_follow_one_another_and_unnumbered_files_come_last(tmp_path):
    names = [
        "rank_2/b_0001.ir",
        "rank_2/sub/c_0002.ir",
        "rank_2/a_10000.ir",
        "rank_2/2_x.ir",
        "rank_2/10_x.ir",
        "rank_10/a_0000.ir",
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [path.as_posix() for path in dump_files.dump_files(tmp_path)] == names


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("0007_stage1_cluster_3_graph_kernel_expander_0131.ir", "graph_kernel_expander"),
        (
            "hwopt_before_mindrt_unify_mindir_graph_14_1_cases_Slot_construct_97_0078.ir",
            "hwopt_before_mindrt_unify_mindir",
        ),
        ("opt_pass_30_ForceFp32Comm_0044.ir", "ForceFp32Comm"),
        ("0007.ir", "dump-0007"),
    ],
)
def test_a_pass_is_named_without_the_numbers(file, name):
    assert dump_files.pass_name(Path(file), ()) == name


def test_a_folder_with_nothing_to_show_gets_one_error(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(GkError, match="holds no MindSpore dumps"):
        trace_folder(tmp_path)
    with pytest.raises(GkError, match="cannot be read as a folder"):
        trace_folder(tmp_path / "absent")
    (tmp_path / "00_parse_0000.ir").touch()
    with pytest.raises(GkError, match=r"none of its dumps can be read; 00_parse_0000\.ir: the file is empty"):
        trace_folder(tmp_path)


@pytest.mark.parametrize("limit", ["MAX_DUMPS", "MAX_ENTRIES"])
def test_too_many_files_are_refused(folder, monkeypatch, limit):
    monkeypatch.setattr(dump_files, limit, 2)
    with pytest.raises(GkError, match=r"more than 2 .*, which is the limit"):
        trace_folder(folder)


@pytest.mark.thorough
@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/dump")), ids=lambda path: path.parent.name)
def test_after_each_pass_of_the_corpus_the_graph_is_that_of_its_file(path):
    trace = trace_folder(path)
    assert (len(trace.passes), trace.problems) == (len(list(path.rglob("*.ir"))), [])
    assert_well_formed(trace)
    for record in trace.passes:
        graph, dumped = trace.graph_at(record.name), read(path / record.about)
        assert essence(graph) == essence(dumped), record.name
        assert counts(diff_graphs(graph, dumped)) == (0, 0, 0), record.name
