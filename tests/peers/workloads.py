"""What each server is asked to do. A workload gives its figures by label."""

import json
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

from systems import Acquire, Berth, Etcd, Job, Orchestrator, now, until

Figures = dict[str, float]  # A label that ends in "/s" is better high; any other is better low.
SECONDS = 6  # of each throughput measurement


def milliseconds(action: Callable[..., object], *args: object) -> float:
    began = now()
    action(*args)
    return (now() - began) * 1000


def own_megabytes() -> float:
    """PSS of all in this pid namespace but its init, this script and the `sleep` workloads."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(process.name) not in (1, os.getpid()) and (process / "comm").read_text() != "sleep\n":
                total += int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return total / 1024


def launch(system: Orchestrator, job: Job, then: str = "") -> float:
    """Milliseconds from sending the job until each of its tasks has written one byte to a fifo."""
    os.mkfifo(fifo := Path(f"{job.name}.fifo").resolve())
    request = system.registration(job._replace(argv=("/bin/sh", "-c", f"echo > {fifo}; {then}")))
    with open(fifo, "r+b", buffering=0) as bell:
        began, missing = now(), job.size
        system.call(*request)
        while missing:
            if not select.select([bell], [], [], 60)[0]:
                raise RuntimeError(f"{missing} tasks did not start")
            missing -= len(bell.read(missing))
        return (now() - began) * 1000


def register(system: Orchestrator) -> Figures:
    """Durable registrations of new jobs with count 0."""
    figures = {}
    for connections in (1, 32):
        system.settle()
        path, body = system.registration(Job(f"job-{connections}-SERIAL", 0))
        Path("load.lua").write_text(f"""local body, n = [==[{json.dumps(body)}]==], 0
            function request() n = n + 1; return wrk.format("POST", nil, nil, (body:gsub("SERIAL", n))) end
            function done(s) local e = s.errors; print(s.requests, s.duration, e.status + e.read + e.write) end""")
        load = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}", "--timeout=30", "-sload.lua"]
        load += [f"-H{name}: {value}" for name, value in system.headers.items()]
        report = subprocess.check_output([*load, f"http://127.0.0.1:{system.port}{path}"])
        answers, microseconds, errors = map(float, report.split()[-3:])
        if errors or f'"job-{connections}-{answers // 2:.0f}"'.encode() not in system.listing():
            raise RuntimeError(f"{errors:.0f} errors in {answers:.0f} registrations, or a job is missing")
        figures[f"register, {connections} conn., jobs/s"] = answers / microseconds * 1e6
    return figures


def start(system: Orchestrator) -> Figures:
    """From sending a batch job until its process runs, 100 times in a row after one to warm up."""
    system.settle()
    samples = []
    for n in range(101):
        samples.append(launch(system, Job(f"job-{n}", kind="batch")))
        time.sleep(0.15 + n % 10 / 100)  # lets the last job end, out of step with any timer
    return {"submit to running, p50, ms": median(samples[1:]), "submit to running, p99, ms": sorted(samples[1:])[98]}


def fanout(system: Orchestrator) -> Figures:
    """One job with count 200."""
    system.settle()
    idle, took = own_megabytes(), launch(system, Job("wide", 200), "exec sleep 3600")
    time.sleep(5)
    return {"idle, PSS, MB": idle, "200 tasks, all running, s": took / 1000, "200 tasks, own PSS, MB": own_megabytes()}


def large(system: Orchestrator) -> Figures:
    """10,000 jobs with count 0. A restart counts from kill -9 until a write succeeds."""

    def restart(n: int) -> None:
        system.kill()
        system.start()
        until(60, "write after the restart", system.call, *system.registration(Job(f"probe-{n}", 0)))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: system.call(*system.registration(Job(f"bulk-{n:05}", 0))), range(10_000)))
    system.settle()
    time.sleep(5)
    figures = {"10,000 jobs, PSS, MB": own_megabytes()}
    figures["10,000 jobs, list all, ms"] = median(milliseconds(system.listing) for _ in range(7))
    figures["10,000 jobs, restart, s"] = median(milliseconds(restart, n) for n in range(3)) / 1000
    if len({part[:5] for part in system.listing().split(b'"bulk-')[1:]}) != 10_000:
        raise RuntimeError("jobs are missing after the restart")
    return figures


def rerun(system: Orchestrator) -> Figures:
    """A failed job is purged and run again, 20 times. Counts from the purge until a new allocation is listed."""
    request, samples = system.registration(Job("example", argv=("/blah/non-existent-file",))), []
    seen: set[str] = set()

    def statuses() -> set[str]:
        return {status for id, status in system.allocations("example").items() if id not in seen}

    system.settle()
    system.call(*request)
    for _ in range(20):
        until(30, "failed allocation", lambda: "failed" in statuses(), step=0.05)
        seen.update(system.allocations("example"))
        began = now()
        system.purge("example")
        system.call(*request)
        until(45, "new allocation", statuses)
        samples.append((now() - began) * 1000)
    return {"purge and re-run, p50, ms": median(samples), "purge and re-run, worst, ms": max(samples)}


def lock(system: Berth | Etcd) -> Figures:
    """Acquire and release cycles of one lock."""
    figures, held = {}, threading.Lock()

    def cycles(acquire: Acquire, deadline: float, done: int = 0) -> int:
        while now() < deadline:
            release, done = acquire(), done + 1
            if not held.acquire(blocking=False):
                raise RuntimeError("two clients held the lock")
            time.sleep(0)
            held.release()
            release()
        return done

    for count in (1, 16):
        clients, began = [system.locker() for _ in range(count)], now()
        with ThreadPoolExecutor(count) as pool:
            total = sum(pool.map(cycles, clients, [began + SECONDS] * count))
        figures[f"lock, {count} contending, cycles/s"] = total / (now() - began)
    return figures
