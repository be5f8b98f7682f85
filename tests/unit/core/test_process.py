"""Running other programs."""

import sys

from apex_build.core import process


def test_a_program_that_hangs_is_ended():
    completed = process.run([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.2)
    assert completed.timed_out and not completed.ok


def test_a_missing_program_is_a_status(tmp_path):
    assert process.run([tmp_path / "absent"]).status == process.NOT_STARTED


def test_arguments_stay_text_and_credentials_stay_out_of_the_log(tmp_path):
    log = tmp_path / "log"
    completed = process.run(["echo", "$(id); https://me:secret@example.invalid/x"], log=log)
    assert completed.output == "$(id); https://me:secret@example.invalid/x\n"
    assert log.read_text().endswith("$(id); https://example.invalid/x\n")
    assert "secret" not in log.read_text()
