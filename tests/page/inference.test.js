import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { DATA_DIR, waitForResults } from "./browser.js";
import {
  downloadFile,
  dropPaths,
  fillFields,
  gpuBrowser,
  needsData,
  openPage,
  tempDir,
  uploadFiles,
  writeSession,
} from "./support.js";

const countPoints = (page, method) => page.locator(`.chart [data-method="${method}"] circle`).count();

test("a directory of emotions27 gives ProtoNet with and without EvoFA over subjects", needsData, async (t) => {
  const page = await openPage(t, "?methods=protonet,protonet+evofa&episodes=8&shots=1,5&permutations=19&split=trial");
  await dropPaths(page, [join(DATA_DIR, "data/emotions27")]);
  assert.match(await (await waitForResults(page)).innerText(), /intervals over people and stimuli/);
  assert.equal(await page.getByRole("heading", { name: "Mean of 29 people" }).count(), 1);
  assert.deepEqual([await countPoints(page, "protonet"), await countPoints(page, "protonet+evofa")], [2, 2]);
});

test("a file of emotions27 gives the same two curves on WebGPU", needsData, async (t) => {
  const query = "?device=gpu&methods=protonet,protonet+evofa&episodes=4&shots=1,5&permutations=0&split=trial";
  const page = await openPage(t, query, gpuBrowser);
  await uploadFiles(page, join(DATA_DIR, "data/emotions27/sub-01.npz"));
  assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "webgpu");
  assert.deepEqual([await countPoints(page, "protonet"), await countPoints(page, "protonet+evofa")], [2, 2]);
});

test("an invalid score is marked in the headline, the chart and the table", needsData, async (t) => {
  const page = await openPage(t, "?episodes=20&shots=1,5");
  await uploadFiles(page, join(DATA_DIR, "cases/defaults/giveaway-unmarked-in-figure.npz"));
  assert.match(await (await waitForResults(page)).locator("td span").first().innerText(), /†$/);
  assert.match(await page.locator(".sentence").first().innerText(), /^This score is void/);
  assert.match(await downloadFile(page, "Figure (SVG)"), /† Void: a feature gives the label away/);
});

test("a dropped manifest assigns subjects, and labels can be merged", async (t) => {
  const page = await openPage(t, "?methods=nearest-mean&episodes=20&shots=1,5");
  const files = ["monday", "friday", "sunday"].map((day, index) => writeSession(`${day}.csv`, "abcbcacab", 8 + index));
  writeFileSync(join(tempDir, "who.csv"), "path,subject\nmonday.csv,ann\nfriday.csv,ann\nsunday.csv,bo\n");
  await uploadFiles(page, [...files, join(tempDir, "who.csv")]);
  await waitForResults(page);
  assert.equal(await page.getByRole("heading", { name: "Mean of 2 people" }).count(), 1);
  await fillFields(page, { "merge-classes": "ab=a+b" });
  await page.getByTestId("read").getByText("ab", { exact: true }).waitFor();
  await waitForResults(page);
  assert.deepEqual(JSON.parse(await downloadFile(page, "Report (JSON)")).summary.classes, ["ab", "c"]);
});
