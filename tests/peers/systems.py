"""The servers that are compared, behind one interface."""

import http.client
import json
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Acquire = Callable[[], Callable[[], object]]  # Blocks until it has the lock, and returns the release.
CAPACITY = 100_000  # MHz and MB that each node claims to have
now = time.perf_counter


class Job(NamedTuple):
    name: str
    size: int = 1
    argv: tuple[str, ...] = ("/bin/true",)
    kind: str = "service"


class Orchestrator(Protocol):
    port: int
    headers: dict[str, str]

    def start(self) -> None: ...
    def kill(self) -> None: ...
    def settle(self) -> None: ...  # waits until no background work is left
    def registration(self, job: Job) -> tuple[str, object]: ...  # the path and the body to POST
    def call(self, path: str, body: object = None) -> Any: ...
    def purge(self, name: str) -> None: ...
    def allocations(self, name: str) -> dict[str, str]: ...  # id -> status
    def listing(self) -> bytes: ...


def until(seconds: float, what: str, check: Callable[..., object], *args: object, step: float = 0.002) -> None:
    deadline, last = now() + seconds, ""
    while now() < deadline:
        try:
            if check(*args):
                return
        except (OSError, http.client.HTTPException, RuntimeError) as error:
            last = f": {error}"
        time.sleep(step)
    raise RuntimeError(f"no {what} within {seconds} s{last}")


class Server:
    """A server process, with one kept-alive connection to it for each thread."""

    port: int

    def __init__(self, binary: str, home: Path) -> None:
        self.binary, self.home, self.local = binary, home, threading.local()
        self.headers = {"Content-Type": "application/json"}
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home)}

    def spawn(self, *args: object) -> None:
        with open(self.home / "log", "ab") as log:
            self.process = subprocess.Popen([self.binary, *map(str, args)], env=self.env, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def send(self, method: str, path: str, body: object = None, **extra: str) -> bytes:
        link: http.client.HTTPConnection | None = vars(self.local).pop("link", None)
        if not link or not link.sock or select.select([link.sock], [], [], 0)[0]:  # readable while idle means closed
            link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        link.request(method, path, None if body is None else json.dumps(body).encode(), self.headers | extra)
        reply = link.getresponse()
        text, self.local.link = reply.read(), link
        if reply.status != 200:
            raise RuntimeError(f"{method} {path}: {reply.status} {text[:200]!r}")
        return text

    def call(self, path: str, body: object = None) -> Any:
        return json.loads(self.send("GET" if body is None else "POST", path, body))


class Nomad(Server):
    port = 4646

    def start(self) -> None:
        options = {"driver.allowlist": "raw_exec", "driver.denylist": "docker"}
        options["fingerprint.denylist"] = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
        node = {"cpu_total_compute": CAPACITY, "memory_total_mb": CAPACITY, "disk_total_mb": 10 * CAPACITY}
        config = {
            "advertise": dict.fromkeys(("http", "rpc", "serf"), "127.0.0.1"),
            "disable_update_check": True,
            "consul": dict.fromkeys(("auto_advertise", "server_auto_join", "client_auto_join"), False),
            "server": {"enabled": True, "bootstrap_expect": 1},
            "client": {"enabled": True, "network_interface": "lo", "options": options, **node},
            "plugin": {"raw_exec": {"config": {"enabled": True}}},
        }
        (file := self.home / "nomad.json").write_text(json.dumps(config))
        self.spawn("agent", "-config", file, "-data-dir", self.home / "data", "-bind=127.0.0.1", "-log-level=warn")
        until(90, "leader", self.call, "/v1/status/leader", step=0.01)

    def settle(self) -> None:
        until(60, "ready node", lambda: [n for n in self.call("/v1/nodes") if n["Status"] == "ready"], step=0.1)
        until(120, "empty queue", lambda: not self.call("/v1/evaluations?status=pending&per_page=1"), step=0.25)

    def registration(self, job: Job) -> tuple[str, object]:
        config = {"command": job.argv[0], "args": job.argv[1:]}
        task = {"Name": "t", "Driver": "raw_exec", "Config": config, "Resources": {"CPU": 1, "MemoryMB": 32}}
        group = {"Name": "g", "Count": job.size, "RestartPolicy": {"Attempts": 0, "Mode": "fail"}, "Tasks": [task]}
        return "/v1/jobs", {"Job": {"ID": job.name, "Type": job.kind, "TaskGroups": [group]}}

    def purge(self, name: str) -> None:
        self.send("DELETE", f"/v1/job/{name}?purge=true")

    def allocations(self, name: str) -> dict[str, str]:
        return {a["ID"]: a["ClientStatus"] for a in self.call(f"/v1/job/{name}/allocations")}

    def listing(self) -> bytes:
        return self.send("GET", "/v1/jobs")


class Berth(Server):
    port = 7420

    def start(self) -> None:
        data, address = self.home / "data", f"127.0.0.1:{self.port}"
        self.spawn("serve", "--data", data, "--listen", address, "--cpu", CAPACITY, "--memory", CAPACITY)
        until(90, "readiness", lambda: self.send("GET", "/readyz") is not None, step=0.01)
        token = (data / "admin.token").read_text().strip()
        self.headers["Authorization"] = f"Bearer {token}"
        self.client = self.env | {"BERTH_ADDR": f"http://{address}", "BERTH_TOKEN": token}

    def settle(self) -> None:
        position = self.call(*self.registration(Job(f"marker-{time.monotonic_ns()}", 0)))["position"]
        seen = {"Berth-Min-Position": str(position)}
        until(120, "current views", lambda: self.send("POST", "/graphql", {"query": "{__typename}"}, **seen), step=0.25)

    def registration(self, job: Job) -> tuple[str, object]:
        config = f"config {{\ncommand = {json.dumps(job.argv[0])}\nargs = {json.dumps(job.argv[1:])}\n}}"
        task = f'task "t" {{\ndriver = "raw_exec"\n{config}\nresources {{\ncpu = 1\nmemory = 32\n}}\n}}'
        group = f'group "g" {{\ncount = {job.size}\nrestart {{\nattempts = 0\nmode = "fail"\n}}\n{task}\n}}'
        source = f'job "{job.name}" {{\ntype = "{job.kind}"\n{group}\n}}\n'
        return "/v1/commands/RunJob", {"source": source, "filename": f"{job.name}.nomad", "start": True}

    def command(self, name: str, **body: str) -> Any:
        return self.call(f"/v1/commands/{name}", body)["result"]

    def purge(self, name: str) -> None:
        self.command("PurgeJob", job=name)

    def allocations(self, name: str) -> dict[str, str]:
        return {a["id"]: a["status"] for a in json.loads(self.listing(name))["allocations"]}

    def listing(self, *name: str) -> bytes:
        command = [self.binary, "status", *name, "--json"]
        result = subprocess.run(command, env=self.client, capture_output=True, check=False)
        if result.returncode:
            raise RuntimeError(f"berth status exited {result.returncode}: {(result.stdout or result.stderr)[:200]!r}")
        return result.stdout

    def locker(self) -> Acquire:
        self.command("ApplyPool", source='pool "lock" { limit = 1 }\n', filename="lock.hcl")

        def acquire() -> Callable[[], object]:
            answer = self.command("AcquireLease", pool="lock", ttl="60s")
            lease = answer["lease"]
            while answer["state"] != "held":
                answer = self.command("RenewLease", lease=lease, block="30s")
            return lambda: self.command("ReleaseLease", lease=lease)

        return acquire


class Etcd(Server):
    port = 2379

    def start(self) -> None:
        clients, peers = f"http://127.0.0.1:{self.port}", "http://127.0.0.1:2380"
        urls = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}"]
        urls += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
        self.spawn("--data-dir", self.home / "data", *urls)
        until(30, "health", lambda: self.call("/health")["health"] == "true", step=0.05)

    def locker(self) -> Acquire:
        request = {"name": "bG9jaw==", "lease": self.call("/v3/lease/grant", {"TTL": 60})["ID"]}  # "lock" in base64

        def acquire() -> Callable[[], object]:
            key = self.call("/v3/lock/lock", request)["key"]
            return lambda: self.call("/v3/lock/unlock", {"key": key})

        return acquire
