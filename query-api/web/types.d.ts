// The shapes that the page reads from `schema.graphql`. A query gives only the fields that it asks for.

type State = "active" | "activating" | "deactivating" | "failed" | "inactive";
type Counts = Record<State, { totalCount: number }>;
type View = (context: Context) => Promise<import("./page/dom.js").Child>;

interface Route { section: string; name: string | null; at: number | null; get(parameter: string): string | null }
interface Viewer { name: string; role: string }
/** `now` is the time of the moment that is shown. */
interface Context { route: Route; viewer: Viewer; now: number }
interface Frame { viewer: Viewer | null; head: number; isLive: boolean; time: number | null }

interface Page<T> {
  nodes: T[];
  totalCount?: number;
  pageInfo: { hasNextPage: boolean; hasPreviousPage: boolean; startCursor: string | null; endCursor: string | null };
}

interface Job {
  name: string; incarnation: string; version: number; type: string; state: State; priority: number;
  description: string; parent: string | null; failure: string | null; end: { message: string } | null;
  periodic: boolean; parameterized: boolean; submittedAt: number; nextLaunchAt: number | null; restartDue: number | null;
  spec: { supervision?: { refuse_manual_start?: boolean; refuse_manual_stop?: boolean } } | null;
  groups: Group[];
  versions: { version: number }[];
  operations: { id: string; kind: string; state: string; mode: string; requestedBy: string }[];
  finished: { id: string; kind: string; result: string; reason: string | null }[];
  deployment: Deployment | null;
  allocations: Page<Allocation>; live: Page<Allocation>;
}

interface Group {
  name: string; desired: number; queued: number; pending: number; running: number; complete: number;
  failed: number; lost: number; blocked: string | null; nextAttemptAt: number | null;
}

interface Deployment {
  version: number; status: string; description: string;
  groups: {
    name: string; desired: number; placed: number; healthy: number; unhealthy: number;
    canaries: number; promoted: boolean; deadline: number | null;
  }[];
}

interface Allocation {
  id: string; job: string; group: string; index: number; version: number; node: string; status: string;
  desired: string; canary: boolean; createdAt: number; end: { message: string } | null;
  ports: { label: string; port: number }[];
  tasks: Task[];
}

interface Task {
  name: string; pid: number | null; restarts: number;
  events: { time: number; kind: string; message: string }[];
}

interface OutputLine { time: number; stream: "stdout" | "stderr"; text: string }

interface Incarnation {
  incarnation: string; version: number; state: State; failure: string | null;
  purgedAt: number; purgedBy: string; position: number;
}

/** A node. The DOM has taken that name. */
interface Machine {
  name: string; status: string; eligible: boolean; draining: boolean; datacenter: string; address: string;
  allocationCount: number; drivers: string[]; cpu: Use; memory: Use;
  attributes: Record<string, string>; meta: Record<string, string>;
  allocations: Page<Allocation>;
}

interface Use { used: number; total: number }

interface Pool {
  name: string; kind: string; limit: number | null; used: number; leased: number; queued: number;
  degraded: string | null; removing: boolean; waits: Waits;
  failures: { time: number; message: string }[];
  resources: Page<Resource>; leases: Page<Lease>; queue: Page<Lease>;
}

interface Waits {
  grants: number; medianMs: number; p95Ms: number; longestMs: number;
  recent: { grantedAt: number; waitedMs: number }[];
}

interface Resource {
  id: string; key: string; state: string; node: string | null; lease: string | null; since: number;
  disabled: boolean; hook: string | null; failure: string | null;
}

interface Lease {
  id: string; holder: string; state: string; place: number | null; stalled: boolean; fence: number | null;
  requestedAt: number; grantedAt: number | null;
  requests: { pool: string; key: string | null; count: number }[];
}

interface Problem { kind: string; name: string; condition: string; reason: string; dismissible: boolean }
interface Step { kind: string; name: string; summary: string; remedy: string | null; deadlock: boolean; causes: number[] }
interface Dependency { job: string; kind: string; on: string; jobState: State | null; onState: State | null }

/** A record of the log. */
interface Story {
  position: number; time: number; actor: string; command: string;
  jobs: string[]; pools: string[]; events: { story: string }[];
}
