// The page over the cell of `harbour` in `tests/tests/views/scene.rs`. The tests that change it come last.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { berth, card, open, picture, server, signedIn } from "./browser.js";

/** Each view, and something that shows once it is drawn. */
const VIEWS = {
  "": "3 things need attention",
  jobs: "The database",
  "jobs/web": "slow query",
  "jobs/nightly-report": "no such table",
  pools: "firmware-tests",
  "pools/builders": "place 3",
  nodes: "quay-1",
  "nodes/quay-1": "kernel.name",
  why: "Deadlock: those marked",
  log: "deadlock: release-4",
};

/** @type {(page: import("playwright-core").Page, name: string) => import("playwright-core").Locator} */
const button = (page, name) => page.getByRole("button", { name, exact: true });

test("a link signs in once, and leaves neither its code nor a cookie", async () => {
  const link = berth("ui");
  const page = await open(link);
  await page.getByText(VIEWS[""]).waitFor();
  assert.equal(page.url(), `${server}/#/`);
  assert.deepEqual(await page.context().cookies(), []);

  const second = await open(link);
  await second.getByText("was used already").waitFor();
  await picture(second, "sign-in");
  await second.getByLabel("Or paste a token").fill("wrong");
  await second.keyboard.press("Enter");
  await second.getByRole("alert").filter({ hasText: "token" }).waitFor();
});

test("every view fits a desk and a phone, in light and in dark", async () => {
  const backgrounds = new Set();
  for (const [device, width, colorScheme] of /** @type {const} */ ([["desk", 1200, "light"], ["phone", 375, "dark"]])) {
    const page = await signedIn("", { viewport: { width, height: 800 }, colorScheme });
    for (const [path, text] of Object.entries(VIEWS)) {
      await page.goto(`${server}/#/${path}`);
      await page.locator(`.view[data-key^="${path || "/"}"]`).getByText(text).first().waitFor();
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, `${path} on a ${device}`);
      await picture(page, `${device}-${path.replace("/", "-") || "overview"}`);
    }
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
});

test("pools and graphs are drawn", async () => {
  const page = await signedIn("pools");
  await card(page, "builders").waitFor();
  assert.deepEqual(await card(page, "builders").locator(".slot a").allTextContents(), ["build-8", "build-9"]);
  assert.deepEqual(await card(page, "builders").locator(".queue a").allTextContents(), ["build-10", "build-11", "build-12"]);
  assert.equal(await card(page, "builders").locator(".plot rect").count(), 9);

  await page.getByRole("link", { name: "release-41" }).first().click();
  await page.locator(".box.bad", { hasText: "release-42" }).first().waitFor();
  await picture(page, "deadlock");
  await page.goto(`${server}/#/why/api`);
  await card(page, "Dependency graph").getByText("requires, after").waitFor();
});

test("a token that may only read finds the actions disabled, with the reason", async () => {
  const page = await open(`${server}/#/jobs/web`);
  await page.getByLabel("Or paste a token").fill(JSON.parse(berth("token", "create", "guest", "--role", "read", "--json")).secret);
  await page.keyboard.press("Enter");
  await page.getByText("your token's role is read").waitFor();
  assert.ok(await button(page, "Purge").isDisabled());
});

test("the log is searched, and the slider shows a view as it was", async () => {
  const page = await signedIn("log");
  await page.getByLabel("Search the log").pressSequentially("purgejob");
  await page.waitForFunction(() => document.querySelectorAll(".timeline > li").length === 1);
  await page.locator(".stamp a").click();
  await page.getByText("Back to now").waitFor();
  await page.getByRole("link", { name: "Jobs", exact: true }).click();
  await page.getByText("No job matches.").waitFor();
  await page.getByRole("slider").press("ArrowLeft");
  await page.getByRole("link", { name: "web" }).click();
  await page.getByText("you are looking at the past").waitFor();
  await picture(page, "past");
  await page.getByRole("slider").press("End");
  await card(page, "Earlier incarnations").waitFor();
});

test("names and output stay text, and appear as they come", async () => {
  const [name, markup] = ["<i>&#?%</i>", "<img src=x onerror=alert(1)>"];
  const page = await signedIn("jobs");
  const script = `while [ ! -e ${process.cwd()}/go ]; do sleep 0.1; done; echo '${markup}'; exec sleep 600`;
  const task = { name: "task", command: ["/bin/sh", "-c", script] };
  writeFileSync("job.json", JSON.stringify({ name, groups: [{ name: "main", tasks: [task] }] }));
  berth("run", "--detach", "job.json");
  await page.getByRole("link", { name }).click();
  await page.getByText(/with pid \d+/).waitFor();
  writeFileSync("go", "");
  await page.getByRole("log").getByText(markup).waitFor();
  assert.equal(await page.locator("main img, main i").count(), 0);
});

test("a failure is dismissed by keyboard", async () => {
  const page = await signedIn("");
  const failure = page.locator(".problems li", { hasText: "nightly-report" });
  await failure.getByRole("link", { name: "nightly-report" }).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await failure.waitFor({ state: "detached" });
  assert.equal(JSON.parse(berth("status", "nightly-report", "--json")).failure, null);
});

test("a job is stopped, started and purged, and purge asks once", async () => {
  const page = await signedIn("jobs/cache");
  await page.getByText("Cannot start: it is already active.").waitFor();
  assert.ok(await button(page, "Start").isDisabled());
  await button(page, "Stop").click();
  await page.getByText("Cannot stop: it is not running.").waitFor();
  await button(page, "Start").click();
  await page.getByText("Cannot start: it is already active.").waitFor();

  await button(page, "Purge").click();
  await page.getByRole("dialog").getByText("1 allocation will be stopped").waitFor();
  await picture(page, "purge");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(JSON.parse(berth("status", "cache", "--json")).state, "active");
  await button(page, "Purge").click();
  await page.getByRole("dialog").getByRole("button", { name: "Purge" }).click();
  await page.getByText("No job has this name").waitFor();
  await card(page, "Earlier incarnations").waitFor();
});

test("purge names the jobs that would stop with it", async () => {
  const page = await signedIn("jobs/database");
  await button(page, "Purge").click();
  await page.getByRole("dialog").getByText("will be stopped too: api.").waitFor();
});

test("a large job lists its live allocations first", async () => {
  const task = { name: "task", command: ["/bin/sleep", "600"], memory: 16 };
  writeFileSync("wide.json", JSON.stringify({ name: "wide", groups: [{ name: "main", count: 13, tasks: [task] }] }));
  berth("run", "wide.json");
  berth("restart", "wide");
  const page = await signedIn("jobs/wide");
  await page.getByRole("link", { name: "Also the 13 ended" }).click();
  await page.getByText("25 of 26").waitFor();
});

test("a parameterized job lists its runs", async () => {
  writeFileSync("greet.nomad", `job "greet" {
    type = "batch"
    parameterized {}
    task "say" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }`);
  berth("run", "greet.nomad");
  const page = await signedIn("jobs/greet");
  await card(page, "Runs").getByText("It has none.").waitFor();
  berth("dispatch", "greet");
  await card(page, "Runs").getByRole("link", { name: "greet/dispatch-" }).waitFor();
  await picture(page, "runs");
  assert.equal(await card(page, "Allocations").count(), 0);
});

test("another site can neither frame the page nor get leave to send a token", async () => {
  const policy = (await fetch(server)).headers.get("content-security-policy") ?? "";
  assert.match(policy, /default-src 'none'.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe/);
  const headers = { Origin: "http://other.example", "Access-Control-Request-Headers": "authorization" };
  const preflight = await fetch(`${server}/v1/commands/PurgeJob`, { method: "OPTIONS", headers });
  assert.equal(preflight.headers.get("access-control-allow-origin"), null);
});
