// The page over a cell with the jobs `job-0000` to `job-9999`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { berth, card, picture, signedIn } from "./browser.js";

test("jobs are counted, paged, found and followed", async () => {
  const page = await signedIn("");
  await card(page, "Jobs").getByText("10,000 active").click();
  await page.getByRole("link", { name: "Next" }).click();
  await page.getByRole("link", { name: "job-0099" }).waitFor();
  assert.equal(await page.locator("tbody tr").count(), 50);
  await picture(page, "crowd");

  await page.getByLabel("Find a job").pressSequentially("8765");
  const found = page.getByRole("link", { name: "job-8765" });
  await found.waitFor();
  berth("purge", "job-8765");
  await found.waitFor({ state: "detached" });
  assert.ok(await page.getByLabel("Find a job").evaluate((box) => box === document.activeElement));
});
