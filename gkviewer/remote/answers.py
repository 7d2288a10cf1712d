"""On the host: running what a request asks for, and putting the result in records."""

from pathlib import Path

from gkviewer.backends.registry import open_device
from gkviewer.ir.types import Array
from gkviewer.remote import protocol
from gkviewer.remote.arrays import header_of
from gkviewer.remote.machine import Machine
from gkviewer.remote.unpacking import unpack_settings, unpack_trace
from gkviewer.runtime.config import ORACLE
from gkviewer.selftest.results import SelfTestReport
from gkviewer.workspace.gkv.results_writer import comparison_record, pass_time_record, results_record
from gkviewer.workspace.workspace import Workspace


def answer_to(request: protocol.Request, folder: Path, report: SelfTestReport) -> tuple[protocol.Answer, list[Array]]:
    """`folder` has the request's files. The arrays are those that the answer lists."""
    machine = Machine()
    config = unpack_settings(request.settings, folder)
    if request.task == "selftest":
        return protocol.Answer(selftest=machine.selftest(config.device, report)), []
    if request.task == "check-devices":
        return protocol.Answer(diagnoses=machine.check_devices()), []
    assert request.trace
    work = Workspace(unpack_trace(request.trace, folder))
    first, last = request.span
    answer = protocol.Answer()
    match request.task:
        case "run":
            values, answer.notes = machine.run(work, last, config, report)
            answer.arrays = [header_of(name, array) for name, array in values.items()]
            return answer, list(values.values())
        case "compare":
            machine.compare(work, request.span, config, report, request.by_pass)
            answer.results = results_record(work)
        case "bisect":
            found = machine.bisect(work, request.span, config, report)
            answer.results = results_record(work)
            answer.hardware = open_device(found.device).hardware
        case "layers":
            max_error = None if request.max_error is None else float(request.max_error)
            layers = machine.measure_layers(work, request.span, config, report, max_error)
            answer.results = results_record(work)
            assert answer.results.layers
            answer.results.layers.recipe = layers.recipe  # with the sender's folders, which saving takes out
            answer.hardware = open_device(ORACLE).hardware
        case "check":
            assert last is not None
            check = machine.check(work, last, config, report)
            comparison = comparison_record(check.comparison)
            answer.checked = protocol.CheckedStep(
                comparison, check.is_alone, dict(check.producers), check.is_one_of_several
            )
        case "time-passes":
            assert first is not None and last is not None
            times = machine.time_passes(work, (first, last), config, report)
            answer.pass_times = [(pass_time_record(row), row.kernels is not None) for row in times]
    return answer, []
