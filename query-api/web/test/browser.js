// Headless Chromium, and the `berth` whose server the environment names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, afterEach } from "node:test";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

const PATIENCE_MS = 60_000;

const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
/** What no page may do: throw, break its policy, or speak to another host. @type {string[]} */
const faults = [];

after(() => browser.close());
afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  assert.deepEqual(faults.splice(0), []);
});

export const server = process.env.BERTH_ADDR ?? "";

/** @type {(...args: string[]) => string} */
export function berth(...args) {
  return execFileSync(process.env.BERTH_BIN ?? "berth", args, { encoding: "utf8" }).trim();
}

/** @type {(url: string, options?: BrowserContextOptions) => Promise<Page>} */
export async function open(url, options) {
  const page = await (await browser.newContext({ viewport: { width: 1200, height: 800 }, ...options })).newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(server) || faults.push(request.url()));
  await page.goto(url);
  return page;
}

/** @type {(path: string, options?: BrowserContextOptions) => Promise<Page>} */
export async function signedIn(path, options) {
  const page = await open(berth("ui"), options);
  await page.getByText("live", { exact: true }).waitFor();
  await page.goto(`${server}/#/${path}`);
  return page;
}

/** @type {(page: Page, title: string) => import("playwright-core").Locator} */
export function card(page, title) {
  return page.locator(".card", { has: page.getByRole("heading", { name: title, exact: true, level: 2 }) });
}

/**
 * Saves a picture, if `BERTH_SCREENSHOTS` names a folder.
 * @type {(page: Page, name: string) => Promise<void>}
 */
export async function picture(page, name) {
  const folder = process.env.BERTH_SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
}
