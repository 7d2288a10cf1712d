"""Reaching a host, failing to, and losing it."""

import os
import pickle
import signal
import subprocess
import sys

import pytest

import gkviewer
from gkviewer.remote.build import this_build
from gkviewer.remote.choice import machine_at
from gkviewer.remote.ssh import configured_hosts
from gkviewer.runtime.config import DEFAULT_CONFIG
from gkviewer.support.errors import GkError
from tests.support import trace_of
from tests.support_ssh import wait_until

NEGATION = "x: f32[3] = Input()\nOutput(Neg(x))"
GREET = f"echo 'gkviewer serves: {this_build()}'; read request"


def compare(host="lab", progress=lambda message: None):
    with machine_at(host) as machine:
        return machine.compare(gkviewer.open(trace_of(NEGATION)), (None, None), DEFAULT_CONFIG, progress)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "gkviewer is not installed on lab"),
        ("echo 'No such option: --serve' >&2; exit 2", "lab has an older gkviewer"),
        ("echo 'gkviewer serves: 9.0+abc'; read request", r"lab has gkviewer 9.0\+abc, and this is 0"),
        ("echo 'No module named numpy' >&2; exit 1", r"did not start on lab \(No module named numpy\)"),
    ],
)
def test_a_host_without_this_gkviewer_gets_the_command_that_installs_it(lab, script, cause):
    if script:
        lab.install(script)
    else:
        lab.program.unlink()
    with pytest.raises(GkError, match=f"{cause}.*; run: gkviewer install --host lab$"):
        compare()


def test_a_program_that_the_user_names_stays_text(lab, monkeypatch):
    lab.install("echo 'gkviewer serves: named'")
    monkeypatch.setenv("GKVIEWER_ON_HOST", str(lab.program.rename(lab.home / "a'b $(touch x) `touch x`; c")))
    with pytest.raises(GkError, match="lab has gkviewer named"):
        compare()
    assert not (lab.home / "x").exists()


def test_ssh_checks_the_hosts_key_and_the_users_as_ever(lab):
    with pytest.raises(GkError, match=r"could not connect to stranger \(.*Permission denied"):
        compare("stranger")
    lab.known_hosts.write_text("")
    with pytest.raises(GkError, match=r"Host key verification failed\); try `ssh lab`"):
        compare()
    assert lab.known_hosts.read_text() == ""


@pytest.mark.parametrize("name", ["-oProxyCommand=true", "a b", "a;b", "$(a)", "a\n"])
def test_a_name_that_is_no_hosts_never_reaches_ssh(lab, name):
    with pytest.raises(GkError, match="is no host's name"):
        compare(name)


@pytest.mark.parametrize(
    "answer",
    [
        pickle.dumps([1], 0).decode().replace("\n", " "),
        '{"type": "Answer"}',
        '{"type": "Answer", "results": {"steps": [0, 99]}}',
        '{"type": "Answer", "arrays": [{"name": "a", "dtype": "O", "shape": [0]}]}',
    ],
)
def test_an_answer_that_is_not_ours_is_refused(lab, answer):
    lab.install(f"""{GREET}; echo '{{"type": "Wanted", "files": []}}'; echo '{answer}'; read more""")
    with pytest.raises(GkError, match="the answer of lab cannot be read"):
        compare()


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda lab: lab.cut_connection(), "the connection to lab was lost"),
        (lambda lab: os.killpg(lab.pids[0], signal.SIGKILL), "killed on lab, most likely for want of memory"),
    ],
    ids=["cut", "killed"],
)
def test_a_mishap_in_mid_run_is_one_message_and_ends_the_work(lab, mishap, message):
    lab.hang()
    with pytest.raises(GkError, match=message):
        compare(progress=lambda said: said == "lab: Hanging" and mishap(lab))
    wait_until(lambda: not lab.is_working)


def test_a_laptop_that_falls_silent_ends_the_work_and_one_that_only_waits_does_not(lab, tmp_path):
    lab.hang("from gkviewer.remote import protocol; protocol.SILENCE_SECONDS = 2")
    (tmp_path / "m.gk").write_text(NEGATION)
    quick = "from gkviewer.remote import protocol; protocol.BEAT_SECONDS = 0.1; import gkviewer.__main__"
    laptop = subprocess.Popen([sys.executable, "-c", quick, "compare", tmp_path / "m.gk", "--host", "lab"])
    try:
        wait_until((lab.home / "child").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            laptop.wait(2.5)
        assert lab.is_working
        laptop.send_signal(signal.SIGSTOP)
        wait_until(lambda: not lab.is_working)
    finally:
        laptop.kill()
        laptop.wait()


def test_hosts_are_listed_from_the_config_and_what_it_includes(tmp_path, monkeypatch):
    (tmp_path / "more é").mkdir()
    (tmp_path / "more é" / "a.conf").write_text(f'HOST=gpu-2\nInclude "{tmp_path}/config"\n')
    lines = ["Host gpu-1 *.lab !old # not-this", "  HostName x", "", f'Include "{tmp_path}/more é/*"', 'host "b" gpu-1']
    (tmp_path / "config").write_text("\r\n".join(lines), encoding="utf-8-sig")
    monkeypatch.setenv("GKVIEWER_SSH_CONFIG", str(tmp_path / "config"))
    assert configured_hosts() == ["gpu-1", "gpu-2", "b"]
    monkeypatch.setenv("GKVIEWER_SSH_CONFIG", str(tmp_path / "none"))
    assert configured_hosts() == []


@pytest.mark.thorough
def test_install_makes_a_bare_host_work(lab):
    lab.program.unlink()
    done = subprocess.run(
        [sys.executable, "-m", "gkviewer", "install", "--host", "lab"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "device numpy" in done.stdout
    assert compare().host == "lab"
    assert not list(lab.home.glob(".local/share/gkviewer/server/lib/*/site-packages/PySide6"))
