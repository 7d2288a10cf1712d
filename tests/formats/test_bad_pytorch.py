"""`.pt2` files that are damaged, old, hostile or of another kind. Each opens safely, or gets one message."""

import contextlib
import json
import pickle
import random
import zipfile

import pytest

import gkviewer
from gkviewer.analysis.counts import obstacles
from tests.formats.pytorch_cases import sample_case

PROGRAM = "model/models/model.json"
WEIGHTS = "model/data/weights/model_weights_config.json"


def members_of(name="programs/shared_weights"):
    with zipfile.ZipFile(sample_case(name) / "model.pt2") as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def packed(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@contextlib.contextmanager
def editing(members, name):
    content = json.loads(members[name])
    yield content
    members[name] = json.dumps(content)


def refusal(path):
    with pytest.raises(gkviewer.GkError) as raised:
        gkviewer.load(path)
    assert path.name in str(raised.value)
    return str(raised.value)


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_and_guards_are_never_run_and_a_pickled_weight_is_made_up(tmp_path):
    sprung = tmp_path / "sprung"
    members = members_of()
    members["model/data/sample_inputs/model.pt"] = members["model/data/weights/trap"] = pickle.dumps(Trap(sprung))
    with editing(members, WEIGHTS) as weights:
        weights["config"]["turned"] |= {"use_pickle": True, "path_name": "trap"}
    with editing(members, PROGRAM) as program:
        code = f"open({str(sprung)!r}, 'w')"
        program["guards_code"] = [code]
        program["graph_module"]["graph"]["tensor_values"]["x"]["sizes"][0] = {"as_expr": {"expr_str": code}}
    graph = gkviewer.load(packed(tmp_path / "model.pt2", members))
    assert "turned" in obstacles(graph)[0]
    with pytest.warns(RuntimeWarning, match="makes up turned"):
        gkviewer.run(gkviewer.optimize(graph, dims={"x_0": 4}), device="numpy")
    gkviewer.save(graph, tmp_path / "model.gk", weights=True)
    assert obstacles(gkviewer.load(tmp_path / "model.gk")) == obstacles(graph)
    assert not sprung.exists()


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"model/data/aotinductor/model/a.so": b"\x7fELF"}, "AOTInductor"),
        ({"serialized_exported_program.json": b"{}", "version": b"8.2"}, "2.7 or earlier"),
        ({"model/data.pkl": b"\x80\x02"}, "checkpoint"),
        ({"notes.txt": b""}, "no exported program"),
        ({"m/models/a.json": b"{}", "m/models/b.json": b"{}"}, "2 programs"),
        ({PROGRAM: b'{"schema_version": {"major": 5, "minor": 1}}'}, "version 5"),
        ({PROGRAM: b'{"schema_version": {"major": 9, "minor": 1}}'}, "newer gkviewer"),
        ({PROGRAM: b'{"schema_version": {"major": 8}}'}, "it has no 'graph_module'"),
        ({PROGRAM: b'{"graph'}, "not JSON"),
        ({PROGRAM: b"[" * 100_000}, "nested"),
        ({PROGRAM: b"{}", "model/byteorder": b"big"}, "big-endian"),
    ],
)
def test_another_kind_of_archive_is_named(members, cause, tmp_path):
    assert cause in refusal(packed(tmp_path / "model.pt2", members))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.pt", b"PK", "torch.export.save"),
        ("model.pth", b"PK", "checkpoint"),
        ("model.pt2", pickle.dumps({}), "checkpoint"),
        ("model.pt2", b"text", "not a zip"),
        ("model.pt2", b"PK\3\4 cut off", "damaged"),
    ],
)
def test_another_kind_of_file_is_named(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


@pytest.mark.parametrize("name", ["pytorch_model.bin", "best.pth.tar", "model.pt"])
def test_the_members_tell_a_program_from_a_checkpoint_whatever_the_name(name, tmp_path):
    assert "checkpoint" in refusal(packed(tmp_path / name, {"archive/data.pkl": b"\x80\x02"}))
    assert gkviewer.load(packed(tmp_path / name, members_of())).format == "pt2"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"storage_offset": {"as_int": 10**6}}, "reaches past"),
        ({"strides": [{"as_int": -1}, {"as_int": 1}]}, "impossible"),
        ({"sizes": [{"as_int": 2**40}, {"as_int": 2**40}]}, "no tensor can be that large"),
        ({"dtype": 6}, "among the weights"),
    ],
)
def test_a_weight_that_does_not_fit_its_data_is_refused(change, cause, tmp_path):
    members = members_of()
    with editing(members, WEIGHTS) as weights:
        weights["config"]["turned"]["tensor_meta"] |= change
    assert cause in refusal(packed(tmp_path / "model.pt2", members))


def test_a_file_that_was_packed_again_opens_but_a_bomb_does_not(tmp_path, monkeypatch):
    path = packed(tmp_path / "model.pt2", members_of(), zipfile.ZIP_DEFLATED)
    (result,) = gkviewer.run(gkviewer.load(path), device="numpy").values()
    (wanted,) = gkviewer.run(
        gkviewer.load(sample_case("programs/shared_weights") / "model.pt2"), device="numpy"
    ).values()
    assert (result == wanted).all()
    monkeypatch.setattr("gkviewer.formats.pytorch.archive.MAX_INFLATED_BYTES", 2**20)
    assert "unpacks to more than 1 MiB" in refusal(packed(path, {PROGRAM: b" " * 2**21}, zipfile.ZIP_DEFLATED))


def test_regions_nested_too_deeply_are_refused(tmp_path):
    members = members_of()
    with editing(members, PROGRAM) as program:
        nodes = []
        for _ in range(40):
            inner = {"as_graph": {"name": "inner", "graph": {"inputs": [], "outputs": [], "nodes": nodes}}}
            target = "torch.ops.higher_order.wrap_with_set_grad_enabled"
            nodes = [{"target": target, "inputs": [{"name": "", "arg": inner}], "outputs": []}]
        program["graph_module"]["graph"]["nodes"] += nodes
    assert "32 deep" in refusal(packed(tmp_path / "model.pt2", members))


def test_a_custom_operator_with_no_result_stops_a_run_since_it_may_write(tmp_path):
    members = members_of()
    with editing(members, PROGRAM) as program:
        argument = {"name": "buffer", "arg": {"as_tensor": {"name": "x"}}}
        node = {"target": "torch.ops.mine.scale.default", "inputs": [argument], "outputs": []}
        program["graph_module"]["graph"]["nodes"].insert(0, node)
    with pytest.raises(gkviewer.GkError, match=r"mine\.scale"):
        gkviewer.run(gkviewer.optimize(gkviewer.load(packed(tmp_path / "model.pt2", members))), device="numpy")


def places_in(value):
    """Each container, with each of its keys. Metadata is left alone, since there is so much of it."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield value, key
        if key not in ("metadata", "device", "module_call_graph"):
            yield from places_in(item)


@pytest.mark.parametrize("count", [15, pytest.param(600, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("name", ["cache", "open_sizes", "branches", "writes_through_views", "loops", "layers"])
def test_a_changed_field_gives_a_graph_or_a_message(name, count, tmp_path):
    draw = random.Random(0)
    odd = [None, -1, 0, 2**62, 1.5, "x", "", [], {}, [[]], {"as_none": True}, {"as_tensor": {"name": "x"}}]
    for _ in range(count):
        members = members_of(f"programs/{name}")
        with editing(members, PROGRAM) as program:
            container, key = draw.choice(list(places_in(program)))
            container[key] = draw.choice(odd)
        with contextlib.suppress(gkviewer.GkError):
            gkviewer.load(packed(tmp_path / "model.pt2", members))
