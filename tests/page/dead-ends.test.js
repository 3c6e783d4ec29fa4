// Every refusal is visible, is in the page's terms, and offers a way to continue.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { waitForResults } from "./browser.js";
import { holdNextJob } from "./pacing.js";
import {
  assertLabelsMatchCli,
  assertMatchesCli,
  clickButton,
  convertToFlags,
  expandSection,
  joinSessions,
  locateCell,
  locateField,
  openPage,
  tempDir,
  typeText,
  uploadFiles,
  waitForState,
  writeEdf,
  writeSession,
  writeSessions,
  writeTempFile,
} from "./support.js";

const QUERY = "?methods=nearest-mean&episodes=8&permutations=0&shots=1,5";
const FLAGS = convertToFlags(QUERY);
const FLAG_PATTERN = /--[a-z]/;
const MAX_GAP_PIXELS = 100;

/** Waits until the centre of `locator` is in the viewport and no other element covers it. */
async function waitUntilInView(locator) {
  const isInView = (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  await locator.page().waitForFunction(isInView, await locator.elementHandle(), { timeout: 10_000 });
}

/** Asserts that an alert that matches `text` is in view, directly below `control`, and names no flag. */
async function assertErrorBeside(control, text) {
  const alert = control.page().getByRole("alert").filter({ hasText: text });
  await waitUntilInView(alert);
  const [controlBox, alertBox] = [await control.boundingBox(), await alert.boundingBox()];
  const gap = alertBox.y - controlBox.y - controlBox.height;
  assert.ok(gap >= 0 && gap < MAX_GAP_PIXELS, `the alert is ${gap} px below its control`);
  assert.doesNotMatch(await alert.innerText(), FLAG_PATTERN);
}

test("the manifest gives each recording its class, and an invalid band is refused beside its field", async (t) => {
  const page = await openPage(t, QUERY);
  const classes = { "take1.edf": "rest", "take2.edf": "task", "take10.edf": "task", "take11.edf": "rest" };
  const files = Object.entries(classes).map(([name, label], index) =>
    writeEdf(name, label === "rest" ? "a" : "b", index + 1),
  );
  await uploadFiles(page, files.toReversed());
  await expandSection(page, "Manifest");
  for (const [name, label] of Object.entries(classes)) await typeText(locateCell(page, "Class", name), label);
  await waitForState(page, "results", "done");
  assert.deepEqual(await page.getByTestId("manifest").getByRole("rowheader").allInnerTexts(), Object.keys(classes));
  assert.equal(await locateField(page, "labels").isVisible(), false);
  await assertMatchesCli(page, ...files, ...FLAGS, `--labels=${Object.values(classes)}`);

  // The form refuses the first value. Only the reader can refuse the second, which exceeds the Nyquist frequency.
  const bands = locateField(page, "bands");
  for (const [text, expectedError] of [
    ["mu:12-8", /mu/],
    ["high:70-90", /high|Hz/],
  ]) {
    await typeText(bands, text);
    await assertErrorBeside(bands, expectedError);
    await waitForState(page, "results", "outdated");
  }
});

test("a thirteenth comparison is refused beside its button", async (t) => {
  const page = await openPage(t, QUERY);
  await uploadFiles(page, writeSessions(Array.from({ length: 12 }, (_, index) => `sub-${index + 1}`)));
  await waitForResults(page);
  await clickButton(page, "Compare the sessions");
  await clickButton(page, "Add to the comparison");
  await assertErrorBeside(page.getByRole("button", { name: "Add to the comparison" }), "holds 12 results");
});

test("a study's refusal, progress and Cancel button are in view of its run button", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-1", "sub-2", "sub-3"])];
  const runButton = page.getByRole("button", { name: "Run the study" });
  await page.setViewportSize({ width: 1320, height: 500 });
  copyFileSync(files[0], join(tempDir, "sub-4.csv"));
  await clickButton(page, "Run a study");
  await uploadFiles(page, [...files, join(tempDir, "sub-4.csv")]);
  await runButton.click();
  await assertErrorBeside(runButton, /sub-4\.csv/);

  await locateCell(page, "Use", "sub-4.csv").selectOption("skip");
  const job = await holdNextJob(page, "Train");
  await runButton.click();
  await job.waitUntilHeld();
  assert.ok((await page.evaluate(() => scrollY)) > 0);
  await waitUntilInView(page.getByRole("progressbar", { name: "Progress: Run a study" }));
  await waitUntilInView(page.getByRole("button", { name: "Cancel" }));
  await job.release();
  await waitForState(page, "study", "done");
});

test("a constant class column or an unnamed label column prompts for the label column", async (t) => {
  const [page, file] = [await openPage(t, QUERY), writeSession("day.csv", "abbaab", 12)];
  const [header, ...rows] = readFileSync(file, "utf8").split("\n");
  for (const [name, lines, answer] of [
    ["constant.csv", [`${header.replace("label", "state")},class`, ...rows.map((row) => `${row},7B`)], "state"],
    ["unnamed.csv", [header.replace("label", ""), ...rows], "column 1"],
  ]) {
    await uploadFiles(page, writeTempFile(name, lines.join("\n")));
    await page.getByTestId("question").getByRole("button", { name: answer, exact: true }).click();
    await page.getByRole("heading", { name }).waitFor();
    await waitForResults(page);
    await assertMatchesCli(page, file, ...FLAGS);
  }
});

test("a text file among feature files is skipped with a note", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-1", "sub-2", "sub-3", "sub-4"])];
  await uploadFiles(page, [
    ...files,
    writeTempFile("SOURCE.txt", "Recorded in 2024, at 128 Hz.\nAsk the lab for more.\n"),
  ]);
  await waitForResults(page);
  await page
    .getByText(/Passed over .*SOURCE\.txt/)
    .first()
    .waitFor();
  await assertMatchesCli(page, ...files, ...FLAGS);
});

test("a calibration file with three sessions prompts for one", async (t) => {
  const [page, sessions] = [await openPage(t, ""), writeSessions(["first", "second", "third"])];
  const [recording, answers] = [
    writeSession("next.csv", "baab", 15, () => ""),
    page.getByTestId("question").getByRole("button"),
  ];
  await clickButton(page, "Label a recording");
  await uploadFiles(page, joinSessions("sub-7.csv", sessions));
  await answers.first().waitFor();
  assert.equal(await answers.count(), 3);
  await answers.filter({ hasText: "session 2" }).click();
  await uploadFiles(page, recording);
  await page.getByRole("heading", { name: "next.csv" }).waitFor();
  await assertLabelsMatchCli(page, recording, "--calibration", sessions[1]);
});

test("warnings and errors name the page's fields instead of flags", async (t) => {
  const page = await openPage(t, QUERY);
  await uploadFiles(page, writeSessions(["monday", "friday"]));
  await waitForResults(page);
  await page.locator(".warnings").getByText("“Subject from”").first().waitFor();
  assert.doesNotMatch(await page.locator("main").textContent(), FLAG_PATTERN);
  await uploadFiles(page, writeEdf("rest.edf", "a", 1));
  await page.getByRole("alert").waitFor();
  await locateCell(page, "Class", "rest.edf").waitFor();
  assert.doesNotMatch(await page.locator("main").textContent(), FLAG_PATTERN);
});

test("an invalid model file is refused in the training tab", async (t) => {
  const page = await openPage(t, QUERY);
  await clickButton(page, "Train a model");
  await uploadFiles(page, writeTempFile("junk.safetensors", "This is not a model."));
  await page.getByRole("alert").filter({ hasText: "junk.safetensors" }).waitFor();
  await clickButton(page, "Measure accuracy");
  await uploadFiles(page, writeSessions(["sub-1"]));
  await waitForState(page, "results", "done");
  assert.equal(await page.getByText("junk.safetensors").count(), 0);
});

test("on a phone, the panels stack and a long file name does not widen the page", async (t) => {
  const [page, width] = [await openPage(t, QUERY), 390];
  const chart = page.locator(".chart:not(.scalp)");
  await page.setViewportSize({ width, height: 800 });
  await uploadFiles(page, writeSessions([1, 2].map((subject) => `sub-${subject}_${"recording".repeat(12)}`)));
  await waitForResults(page);
  await page.getByLabel("Session", { exact: true }).selectOption({ index: 1 });
  await clickButton(page, "Save in this browser");
  for (const summary of ["Saved in this browser", "Manifest", "Settings"]) await expandSection(page, summary);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  const listBoxes = (elements) => elements.map((element) => element.getBoundingClientRect().toJSON());
  const [first, second] = await chart.locator(".chance").evaluateAll(listBoxes);
  assert.ok(second.top > first.bottom && second.left === first.left);
  for (const { left, right } of await chart.locator("text, circle").evaluateAll(listBoxes))
    assert.ok(left >= 0 && right <= width, `an element spans x = ${left} to ${right}`);
});
