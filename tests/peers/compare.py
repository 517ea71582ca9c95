#!/usr/bin/env python3
"""Runs the same workloads on berth and on its peers: Nomad for jobs, etcd for locks.

Needs root, `unshare`, `ip`, `wrk`, 12 GB of free memory (for Nomad's 200 tasks) and a $TMPDIR on a real disk. `nomad`
and `etcd` come from $PEERS_BIN or PATH, and berth from $BERTH_BIN; a missing one is skipped. Each trial has a fresh,
durable server in its own loopback-only network, pid, mount and cgroup namespaces, so all it starts ends with it.

Where the sides differ, the peer has the easier task. Nomad gets parsed JSON, checks no token and is read over
HTTP; berth parses HCL and is read through its command line. etcd keeps one lease for all cycles of a client.
One difference goes the other way: etcd is reached through its JSON gateway, not through gRPC.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

from systems import Berth, Etcd, Nomad, until
from workloads import Figures, fanout, large, lock, milliseconds, register, rerun, start

SYSTEMS: dict[str, Any] = {"nomad": Nomad, "etcd": Etcd, "berth": Berth}
WORKLOADS: dict[str, Any] = {work.__name__: work for work in (register, start, fanout, large, lock, rerun)}
TARGETS = {  # how many times better than its peer berth is meant to be
    "register, 1 conn., jobs/s": 4,
    "register, 32 conn., jobs/s": 10,
    "submit to running, p50, ms": 25,
    "submit to running, p99, ms": 10,
    "idle, PSS, MB": 3,
    "200 tasks, all running, s": 40,
    "200 tasks, own PSS, MB": 75,
    "10,000 jobs, PSS, MB": 5,
    "10,000 jobs, list all, ms": 1,
    "10,000 jobs, restart, s": 15,
    "lock, 1 contending, cycles/s": 1.5,
    "lock, 16 contending, cycles/s": 5,
    "purge and re-run, p50, ms": 1,
}


def find(name: str) -> str | None:
    peer = shutil.which(name, path=os.environ.get("PEERS_BIN", "")) or name
    found = shutil.which(os.environ.get("BERTH_BIN", "target/release/berth") if name == "berth" else peer)
    return found and os.path.abspath(found)


@contextmanager
def fresh_cgroups() -> Iterator[tuple[str, str]]:
    """Makes a child of each of our cgroups. Yields shell text to join them, and text to mount only them."""
    own = [row.split(":", 2) for row in Path("/proc/self/cgroup").read_text().splitlines()]
    table = [row.split()[1:4] for row in Path("/proc/self/mounts").read_text().splitlines() if " /sys/fs/cgroup" in row]
    made: list[Path] = []
    try:
        for point, kind, options in table:
            for _, names, path in own:
                if names.split(",")[0] in options.split(",") if names else kind == "cgroup2":
                    (group := Path(point + path, f"compare-{os.getpid()}")).mkdir()
                    made.append(group)
                    for file in ("cpuset.cpus", "cpuset.mems") if "cpuset" in names else ():
                        (group / file).write_text((group.parent / file).read_text())
        mounts = "".join(f"; mkdir -p {at}; mount -t {kind} -o {options} {kind} {at}" for at, kind, options in table)
        yield "; ".join(f"echo $$ > {group}/cgroup.procs" for group in made), f"umount -R /sys/fs/cgroup{mounts}"
    finally:
        for folder in [Path(folder) for group in made for folder, _, _ in os.walk(group, topdown=False)]:
            until(30, f"removal of {folder}", lambda busy: not busy.rmdir(), folder)


def trial(workload: str, system: str) -> Figures:
    """Runs one workload on one system, isolated. A failure is told on standard error and gives no figures."""
    with tempfile.TemporaryDirectory(prefix="compare-") as home, fresh_cgroups() as (join, mount):
        unshare = "unshare --net --pid --mount --cgroup --fork --kill-child --mount-proc"
        command = ["sh", "-ec", f'{join}; exec {unshare} "$@"', "sh"]
        command += ["sh", "-ec", f'ip link set lo up; {mount}; "$@"; exit', "sh"]
        command += [sys.executable, __file__, "--inside", workload, system, str(find(system))]
        with suppress(subprocess.SubprocessError):
            return dict(json.loads(subprocess.check_output(command, cwd=home, timeout=240)))
        log = "".join(file.read_text(errors="replace")[-800:] for file in Path(home).glob("log"))
        print(f"{workload} failed on {system}. The end of its log:\n{log}", file=sys.stderr)
        return {}


def inside(workload: str, name: str, binary: str) -> None:
    if os.getppid() != 1 or Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("--inside runs only in the namespaces that this script makes")
    (system := SYSTEMS[name](binary, Path.cwd())).start()
    print(json.dumps(WORKLOADS[workload](system)))


def fsync_milliseconds() -> float:
    with tempfile.TemporaryFile(buffering=0) as file:
        return median(milliseconds(os.fdatasync, file) for _ in range(300) if file.write(bytes(4096)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=list(WORKLOADS), help="run this workload; may be repeated")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--inside", nargs=3, help=argparse.SUPPRESS)
    if (args := parser.parse_args()).inside:
        return inside(*args.inside)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a trial is cleaned up
    fsync, rows, failed = fsync_milliseconds(), list[dict[str, Any]](), []
    for workload in args.only or WORKLOADS:
        peer = "etcd" if workload == "lock" else "nomad"
        results = {name: trial(workload, name) for name in (peer, "berth") if find(name)}
        failed += [f"{workload} on {name}" for name, figures in results.items() if not figures]
        for label in results.get(peer) or results.get("berth", {}):
            theirs, ours = (results.get(name, {}).get(label) for name in (peer, "berth"))
            ratio = (ours / theirs if label.endswith("/s") else theirs / ours) if ours and theirs else None
            rows.append({"measure": label, "peer": peer, "theirs": theirs, "berth": ours, "ratio": ratio})
    for row in rows:
        row["target"] = TARGETS.get(row["measure"])
        row["met"] = row["ratio"] >= row["target"] if row["ratio"] and row["target"] else None
    skipped = [name for name in SYSTEMS if not find(name)]
    if args.json:
        print(json.dumps({"fsync_ms": fsync, "rows": rows, "failed": failed, "skipped": skipped}, indent=1))
    else:
        print(f"fsync of a 4 KiB append: {fsync:.3f} ms, so about {1000 / fsync:,.0f} commits/s one after another")
        print(f"{'':34}{'peer':>17}{'berth':>11}{'ratio':>11}{'target':>11}  (above 1, berth is better)")
        for row in rows:
            cells = ("-" if row[key] is None else f"{row[key]:,.2f}" for key in ("theirs", "berth", "ratio", "target"))
            verdict = {True: "  met", False: "  MISSED", None: ""}[row["met"]]
            print(f"{row['measure']:34}{row['peer']:6}" + "".join(f"{cell:>11}" for cell in cells) + verdict)
        print(f"skipped: {skipped}; failed: {failed}")
    sys.exit(1 if failed or not rows or any(row["met"] is False for row in rows) else 0)


if __name__ == "__main__":
    main()
