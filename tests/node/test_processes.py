import signal
import subprocess
import sys

import pytest

WAITER = """
import os, sys
from coprime_node.service.processes import stop_signal

stop = stop_signal()
with stop._cond:  # as `wait` holds it, just before and after it sleeps
    os.kill(os.getpid(), int(sys.argv[1]))
stop.wait()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_program_that_is_just_starting_to_wait(number):
    done = subprocess.run([sys.executable, "-c", WAITER, str(number.value)], timeout=60)
    assert done.returncode == 0
