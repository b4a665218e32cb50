"""Several processes on one cache, while its entries are cut short and deleted."""

import json
import os
import subprocess
import sys

from diffperf.explore.identity import digest_of
from diffperf.support.resources import example_trace
from diffperf.trace import load_trace

PROCESSES, ROUNDS = 3, 12
WORKER = f"""
import json, sys
from contextlib import suppress
import numpy as np
from diffperf.compile.executables import Cached
from diffperf.explore.identity import digest_of
from diffperf.support.cache import cache_folder
from diffperf.support.resources import example_trace
from diffperf.trace import load_trace

print(flush=True)
sys.stdin.readline()
seen = set()
for turn in range({ROUNDS}):
    doubled = Cached("double", lambda values: 2 * values, "compile")(np.arange(3, dtype=np.float32))
    seen.add((digest_of(load_trace(example_trace()).commands), *doubled.tolist()))
    if turn % {PROCESSES} == int(sys.argv[1]):
        for index, entry in enumerate(cache_folder().glob("*/*")):
            with suppress(FileNotFoundError):
                entry.unlink() if (turn + index) % 2 else entry.open("r+b").truncate(100)
print(json.dumps(list(seen)))
"""


def test_every_process_gets_the_right_results(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"DIFFPERF_CACHE": str(tmp_path)}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, str(number)], env=environment, **options)
        for number in range(PROCESSES)
    ]
    for worker in workers:  # all start at once, after their imports
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    outputs = [worker.communicate()[0] for worker in workers]
    expected = [[digest_of(load_trace(example_trace()).commands), 0, 2, 4]]
    assert list(map(json.loads, outputs)) == [expected] * PROCESSES
    assert not list(tmp_path.glob("*/.*"))
