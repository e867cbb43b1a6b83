"""Runs through `evalsite worker` on PostgreSQL, timed from their creation to their end.

python -m tests.benchmarks.workers
"""

import json
import time

from tests.benchmarks import harness
from tests.benchmarks.fleet import fleet

SECONDS = "SELECT extract(epoch FROM finished_at - created_at) FROM runs_run WHERE id = %s"


def seconds_for(workload, workers, *options):
    with fleet() as machines, harness.echo_target(workload.delay_ms) as origin:
        for _ in range(workers):
            machines.add_worker(*options)
        machines.wait_for_workers()
        run_id = machines.start_run(harness.write_suite(machines.folder, origin, workload))
        while not machines.has_ended(run_id):
            time.sleep(0.5)
        assert machines.one("SELECT count(*) FROM runs_score") == workload.cases
        stats = harness.target_stats(origin)
        assert stats["requests"] == workload.cases
        assert stats["peak_in_flight"] <= workload.concurrency
        return float(machines.one(SECONDS, run_id)), stats["peak_in_flight"]


def main():
    workload = harness.WORKLOADS["W2"]
    seconds, _ = seconds_for(workload, 1)
    print(json.dumps({"W2_s": seconds, "times_the_ideal": round(seconds / workload.ideal_s, 2)}))
    workload = harness.Workload(10_000, 200, 256)
    (one, one_peak), (two, two_peak) = (seconds_for(workload, n, "--lanes", 64) for n in (1, 2))
    results = {"one_s": one, "two_s": two, "speed_up": round(one / two, 2)}
    print(json.dumps({**results, "peak_in_flight": [one_peak, two_peak]}))


if __name__ == "__main__":
    main()
