"""Folders as MindSpore 2.10 wrote them, less most of their files. The `.npz` beside one has MindSpore's own run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gkviewer
from gkviewer.cli.main import main
from gkviewer.formats.loading import load
from gkviewer.support.errors import GkError
from gkviewer.trace.dumps import most_telling_pass
from tests.support_diff import assert_well_formed, essence

DATA = Path(__file__).parents[1] / "data" / "dump_folders"
ADAM = DATA / "adam"
BUILT = "graph_build_0_0166.ir"
OPTIMISED = "opt_pass_2_opt_a_0016.ir"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ADAM, tmp_path / "dump")


def printed(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    assert stopped.value.code == 0, err
    return json.loads(out) if "--json" in arguments else out


def phases(work):
    return [(record.name, record.dump.phase) for record in work.passes]


def test_each_dump_of_the_graph_has_its_phase_and_an_expansion_is_none():
    work = gkviewer.open(ADAM)
    assert phases(work) == [
        ("bootstrap", "inference"),
        ("opt_a", "front-end"),
        ("opt_b", "front-end"),
        ("hwopt_common_final", "back-end"),
        ("graph_kernel_cluster", "fusion"),
        ("graph_build_0", "build"),
        ("task_emit", "launch"),
    ]
    assert_well_formed(work.trace)
    assert most_telling_pass(work.trace).name == "graph_kernel_cluster"


def test_going_back_to_the_front_ends_graph_is_one_step_and_no_rewrite():
    work = gkviewer.open(ADAM)
    record = work.passes[-1]
    assert (len(record.steps), work.trace.rule_counts(record)) == (1, {})
    assert essence(work.graph_at("task_emit")) == essence(load(ADAM / record.about))


def test_at_level_1_the_fusion_is_the_first_dump_with_kernels(folder):
    (cluster,) = folder.rglob("*cluster*")
    cluster.rename(folder / "hwopt_comm_after_eliminate_nopnode_kernel_graph0_0164.ir")
    assert ("hwopt_comm_after_eliminate_nopnode", "fusion") in phases(gkviewer.open(folder))


def test_at_level_3_the_gradient_of_one_operator_is_left_out(folder):
    text = (folder / "00_bootstrap_0000.ir").read_text()
    entry = "mindspore_nn_wrap_cell_wrapper_TrainOneStepCell_construct"
    (folder / "opt_resolve.r1.resolve.getattr_setattr_resolve_0004.ir").write_text(text.replace(entry, "bprop_load"))
    (folder / "opt_substep_opt_a_r1_j0_3_a_1_0006.ir").write_text(text)
    assert [record.name for record in gkviewer.open(folder).passes][:3] == ["bootstrap", "a_1", "opt_a"]


def test_a_folder_of_expansions_alone_says_so(folder):
    shutil.rmtree(folder / "verbose_ir_files" / "graph_kernel")
    with pytest.raises(GkError, match="only the expansions of single operators"):
        gkviewer.open(folder / "verbose_ir_files")


@pytest.mark.parametrize("name", ["adam", "mixed_precision"])
def test_the_final_graph_computes_what_mindspore_did(name, device):
    recorded = dict(np.load(DATA / f"{name}.npz"))
    work = gkviewer.open(DATA / name)
    final = work.graph_at("graph_build_0")
    names = {f"in/{node.name}" for node in (*final.of_op("Input"), *final.of_op("Parameter"))}
    results = gkviewer.run(work, device=device, inputs={key: recorded[key] for key in names})
    assert {"out/0", "state/weight", "state/bias"} <= results.keys()
    for key, value in results.items():
        np.testing.assert_allclose(value, recorded[key].reshape(value.shape), rtol=1e-5, atol=1e-7, err_msg=key)


def test_a_kernels_dtype_holds_only_once_its_operands_are_cast():
    work = gkviewer.open(DATA / "mixed_precision")
    dtypes = [{node.type.dtype for node in work.graph_at(record.name).of_op("MatMul")} for record in work.passes]
    assert dtypes == [{"f16"}, {"f16"}, {"f32"}]


def test_compare_takes_the_graph_before_fusion_and_the_one_that_runs(capsys):
    result = printed(capsys, "compare", ADAM, "--device", "numpy", "--json")
    assert (result["dumps"]["before"], result["dumps"]["after"]) == (OPTIMISED, BUILT)
    assert result["verdict"] != "different"
    assert result["after"]["kernels"] < result["before"]["kernels"]
    text = printed(capsys, "compare", ADAM, "--device", "numpy")
    assert f"Compared {OPTIMISED} with {BUILT}. That is the graph that MindSpore runs." in text


def test_compare_finds_a_fault_in_the_graph_that_runs(folder):
    text = (folder / BUILT).read_text()
    assert "value=0.1)" in text
    (folder / BUILT).write_text(text.replace("value=0.1)", "value=0.2)"))
    work = gkviewer.open(folder)
    assert gkviewer.compare(work, device="numpy").verdict == "different"
    assert work.steps[gkviewer.bisect(work, device="numpy").step - 1].pass_name == "graph_build_0"


def test_compare_passes_over_a_dump_whose_untyped_nodes_are_all_inside_calls():
    """MindSpore 1.10 wrote this one."""
    comparison = gkviewer.compare(gkviewer.open(DATA / "adam_v1"), device="numpy")
    assert (comparison.dumps.before, comparison.dumps.after) == (
        "04_abstract_specialize_0012.ir",
        "09_optimize_0075.ir",
    )
    assert comparison.verdict == "identical"


def test_compare_says_why_it_stops_short_of_the_graph_that_runs(folder):
    (folder / BUILT).write_text((folder / BUILT).read_text().replace("PrimFunc_Sqrt(", "PrimFunc_Unheard("))
    dumps = gkviewer.compare(gkviewer.open(folder), device="numpy").dumps
    assert "graph_kernel_cluster" in dumps.after
    assert (
        dumps.remark == f"MindSpore went on to {BUILT}, but it cannot run, since there is no implementation of Unheard."
    )


def test_of_several_compiled_graphs_the_largest_is_compared(folder):
    for serial, name in enumerate(["21_validate_0076.ir", "graph_build_0_0094.ir"], 200):
        shutil.copy(DATA / "mixed_precision" / name, folder / f"{name[:-7]}{serial:04}.ir")
    work = gkviewer.open(folder)
    assert [record.dump.heading for record in work.passes[-2:]] == ["Graph 2: Front end", "Graph 2: Kernel build"]
    assert essence(work.graph_at("validate")) == essence(load(folder / "21_validate_0200.ir"))
    assert gkviewer.compare(work, device="numpy").dumps.after == BUILT


def test_the_parts_of_a_graph_with_control_flow_are_not_taken_for_the_whole():
    work = gkviewer.open(DATA / "control_flow")
    assert [record.dump.part for record in work.passes] == [None, 1, 1, 2, 2, None]
    assert_well_formed(work.trace)
    whole = gkviewer.compare(work, device="numpy")
    assert (whole.dumps.after, whole.verdict) == ("21_validate_0076.ir", "identical")
    assert "cuts it into parts" in whole.dumps.remark
    part = gkviewer.compare(work, before="hwopt_common_final", after="graph_build_1", device="numpy")
    assert part.verdict != "different"
    assert part.after.kernels < part.before.kernels


def test_trace_lists_the_phases_and_counts_the_idle_passes(capsys):
    lines = [line.split("  ")[line.startswith(" ")].strip() for line in printed(capsys, "trace", ADAM).splitlines()]
    assert lines[4:7] == ["Front end", "opt_a", "1 pass changed nothing"]
    passes = printed(capsys, "trace", ADAM, "--json")["passes"]
    assert [(each["file"], each["phase"]) for each in passes][2] == ("opt_pass_9_opt_b_0023.ir", "front-end")


def test_info_describes_the_graph_that_runs(capsys):
    info = printed(capsys, "info", ADAM, "--json")
    assert (info["dumps"], info["file"], info["unsupported"]) == (7, BUILT, [])
    assert info["inputs"] == {"inputs0": "f32[5, 3]", "inputs1": "f32[5, 2]"}


def test_a_failure_ends_the_folder(tmp_path, capsys):
    shutil.copy(ADAM / "00_bootstrap_0000.ir", tmp_path)
    (tmp_path / "rank_0" / "om").mkdir(parents=True)
    shutil.copy(DATA / "failures" / "matmul.ir", tmp_path / "rank_0" / "om" / "analyze_fail.ir")
    work = gkviewer.open(tmp_path)
    assert most_telling_pass(work.trace) is work.passes[-1]
    assert printed(capsys, "info", tmp_path, "--json")["failure"]["node"] == "matmul"
    with pytest.raises(GkError, match="MindSpore failed at matmul"):
        gkviewer.compare(work, device="numpy")


def test_a_comparison_before_a_failure_says_that_mindspore_failed(tmp_path):
    shutil.copy(ADAM / OPTIMISED, tmp_path)
    shutil.copy(DATA / "failures" / "matmul.ir", tmp_path / "analyze_fail.ir")
    comparison = gkviewer.compare(gkviewer.open(tmp_path), device="numpy")
    assert str(comparison.dumps) == (
        f"Compared {OPTIMISED} with itself. MindSpore then failed to compile the graph: see analyze_fail.ir."
    )


def test_why_says_that_dumps_hold_no_reasons(capsys):
    assert "dumps do not record what its passes declined" in " ".join(printed(capsys, "why", ADAM).split())


def test_saved_work_keeps_the_phases_and_the_compared_files(tmp_path):
    work = gkviewer.open(DATA / "control_flow")
    comparison = gkviewer.compare(work, device="numpy")
    gkviewer.save(work, tmp_path / "work.gkv")
    saved = gkviewer.open(tmp_path / "work.gkv")
    assert [record.dump for record in saved.passes] == [record.dump for record in work.passes]
    assert saved.comparison.dumps == comparison.dumps


def test_crlf_a_bom_and_upper_case_extensions_change_nothing(folder):
    for file in list(folder.rglob("*.ir")):
        file.with_suffix(".IR").write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        if not file.samefile(file.with_suffix(".IR")):
            file.unlink()
    work, clean = gkviewer.open(folder), gkviewer.open(ADAM)
    assert phases(work) == phases(clean)
    assert essence(work.graph_at("graph_build_0")) == essence(clean.graph_at("graph_build_0"))
