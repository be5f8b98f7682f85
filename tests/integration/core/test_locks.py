"""Real processes that share a lock, on a kernel that refuses them flock."""

import errno
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from apex_build.core import home, locks
from support.no_flock import without_flock
from support.toolchains import with_mounts, write

HOLD = """
import sys
from pathlib import Path
from apex_build.core import heartbeat, locks
heartbeat.EXPIRES_AFTER = 1.0
if sys.argv[2:]:
    locks.pid_space = lambda: "another machine"
from apex_build.core.events import LISTENER
LISTENER.set(lambda _: print("waiting", flush=True))
with locks.hold(Path(sys.argv[1])):
    print("holding", flush=True)
    sys.stdin.readline()
"""
COUNT = """
import sys
from pathlib import Path
from apex_build.core import home
file = Path(sys.argv[1])
for _ in range(50):
    with home.locked(file):
        file.write_text(str(int(file.read_text()) + 1))
"""
FILL_THE_DISK_AND_REMOVE = """
import contextlib, sys
from pathlib import Path
from apex_build.core import home
item = home.fill_once(Path(sys.argv[1], "item"), lambda _: None)
with contextlib.suppress(OSError):
    for name in range(100):
        (item / str(name)).touch()
print(home.remove(home.Item("toolchains", item, 0, 0)), item.exists())
"""


@pytest.fixture
def start():
    with ExitStack() as stack:

        def run(code, *arguments, error=errno.ENOLCK):
            command = without_flock(error, [sys.executable, "-c", code, *arguments])
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            child = stack.enter_context(subprocess.Popen(command, **pipes))
            stack.callback(child.kill)
            return child

        yield run


def hear(child):
    return child.stdout.readline().strip()


def test_processes_exclude_each_other_after_a_holder_is_killed(start, tmp_path):
    count = write(tmp_path / "count", "0")
    holder = start(HOLD, tmp_path / ".locks/count.lock")
    assert hear(holder) == "holding"
    errors = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)
    children = [start(COUNT, count, error=error) for error in errors]
    holder.kill()  # and it stays a zombie
    assert [child.wait(60) for child in children] == [0] * 4
    assert count.read_text() == "200"


def test_a_holder_elsewhere_keeps_the_lock_until_it_is_killed(start, tmp_path):
    holder = start(HOLD, tmp_path / "lock", "elsewhere")
    assert hear(holder) == "holding"
    waiter = start(HOLD, tmp_path / "lock")
    assert hear(waiter) == "waiting"
    waiter.stdin.close()
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(2)
    holder.kill()
    assert hear(waiter) == "holding"


def test_a_suspended_holder_on_this_machine_keeps_the_lock(start, tmp_path, monkeypatch):
    holder = start(HOLD, tmp_path / "lock")
    assert hear(holder) == "holding"
    holder.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(locks, "_CLOCKS_AGREE_WITHIN", -1)
    with pytest.raises(TimeoutError), locks.hold(tmp_path / "lock", wait=False):
        pass


@pytest.mark.parametrize("token", ["elsewhere-1-1-x-0", "{here}-1-999999999999-x-0", None])
def test_an_old_token_a_reused_pid_or_a_purged_token_causes_no_wait(tmp_path, token):
    (lock := tmp_path / "lock").mkdir()
    if token:
        write(lock / token.format(here=locks._space()))
    with locks.hold(lock, wait=False):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["lock", "free"]


def test_the_lock_file_of_the_first_release_is_no_obstacle(tmp_path):
    write(tmp_path / ".locks/item")
    assert home.is_filled(home.fill_once(tmp_path / "item", lambda _: None))


def test_a_full_disk_can_be_pruned(tmp_path):
    small = ["-t", "tmpfs", "-o", "nr_inodes=20", "none", tmp_path]
    command = [sys.executable, "-c", FILL_THE_DISK_AND_REMOVE, tmp_path]
    assert subprocess.check_output(with_mounts([small], command)) == b"True False\n"
