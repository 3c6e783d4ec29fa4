// Saved items, comparisons, models, corrections and running jobs survive a single click.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { waitForResults } from "./browser.js";
import { holdNextJob, holdStudyAfterFirstUnit } from "./pacing.js";
import {
  answerDialog,
  clickButton,
  cpuBrowser,
  downloadFile,
  expandSection,
  locateCell,
  locateField,
  openPage,
  typeText,
  uploadFiles,
  waitForState,
  writeSessions,
} from "./support.js";

const QUERY = "?methods=nearest-mean&episodes=8&permutations=0&shots=1,5";
const waitForSavedCount = (page, count) => page.getByText(`Saved in this browser (${count})`).waitFor();
const listNames = (list) =>
  list.locator("li:not(.removed) input").evaluateAll((inputs) => inputs.map(({ value }) => value));

/** Reloads the page without its query string, and opens the saved item whose title starts with `title`. */
async function reopenSavedItem(page, title) {
  await page.goto(page.url().split("?")[0]);
  await expandSection(page, "Saved in this browser");
  await page
    .getByRole("button", { name: `Open ${title}` })
    .first()
    .click();
  await page.getByTestId("reopened").waitFor();
}

/** Starts a reload, and asserts that the page asks for confirmation, which is declined. */
async function assertWarnsOnUnload(page) {
  const dialog = await answerDialog(page, false, () => page.evaluate(() => location.reload()));
  assert.equal(dialog.type(), "beforeunload");
}

test("a double click deletes one item, deletion can be undone, and deleting all asks first", async (t) => {
  const page = await openPage(t, QUERY);
  const [saved, comparison] = [page.getByTestId("saved"), page.getByTestId("comparison")];
  for (const [index, file] of writeSessions(["sub-1", "sub-2", "sub-3"]).entries()) {
    await uploadFiles(page, file);
    await waitForResults(page);
    await clickButton(page, "Add to the comparison");
    await clickButton(page, "Save in this browser");
    await waitForSavedCount(page, index + 1);
  }
  await expandSection(page, "Saved in this browser");
  for (const [list, verb] of [
    [comparison, "Remove"],
    [saved, "Delete"],
  ]) {
    const names = await listNames(list);
    // With a delay between the clicks, the page updates before the second one.
    await list.getByRole("listitem").getByRole("button", { name: verb }).first().dblclick({ delay: 80 });
    await list.locator(".removed").waitFor();
    assert.deepEqual(await listNames(list), names.slice(1));
    await list.getByRole("button", { name: "Undo" }).dblclick({ delay: 80 });
    await list.locator(".removed").waitFor({ state: "detached" });
    assert.deepEqual(await listNames(list), names);
  }

  const deleteAll = () => clickButton(page, "Delete all saved work");
  assert.match((await answerDialog(page, false, deleteAll)).message(), /Delete all/);
  await page.reload();
  await waitForSavedCount(page, 3);
  await expandSection(page, "Saved in this browser");
  await answerDialog(page, true, deleteAll);
  await waitForSavedCount(page, 0);
  await saved.getByRole("button", { name: "Undo Report: sub-2.csv" }).click();
  await waitForSavedCount(page, 1);
  await reopenSavedItem(page, "Report");
  await page.getByRole("heading", { name: "sub-2.csv" }).waitFor();
  await waitForSavedCount(page, 1);
});

test("an unsaved model is discarded only after confirmation, and leaving asks first", async (t) => {
  const page = await openPage(t, "?train-episodes=5&width=4");
  await clickButton(page, "Train a model");
  await uploadFiles(page, writeSessions(["sub-1"]));
  const job = await holdNextJob(page, "Train");
  await clickButton(page, "Train");
  await job.waitUntilHeld();
  await assertWarnsOnUnload(page);
  await job.release();
  await waitForState(page, "training", "done");
  await assertWarnsOnUnload(page);

  await typeText(locateField(page, "width"), "0");
  await clickButton(page, "Start over");
  await page.getByRole("alert").filter({ hasText: "Correct “Width” first" }).waitFor();
  await typeText(locateField(page, "width"), "8");
  const dialog = await answerDialog(page, false, () => clickButton(page, "Start over"));
  assert.match(dialog.message(), /not saved or downloaded/);
  await waitForState(page, "training", "outdated");
  const narrowModel = await downloadFile(page, "Download the model", null);

  // The model is now downloaded, so no dialog opens. Playwright would dismiss one.
  await clickButton(page, "Start over");
  await waitForState(page, "training", "done");
  assert.ok((await downloadFile(page, "Download the model", null)).length > narrowModel.length);
});

test("a saved study's corrections apply after a change of tab and with one more file", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-1", "sub-2", "sub-3", "sub-4", "sub-5"])];
  await clickButton(page, "Run a study");
  await uploadFiles(page, files.slice(0, 4));
  await typeText(locateCell(page, "Subject", "sub-3.csv"), "ann");
  await locateCell(page, "Use", "sub-4.csv").selectOption("skip");
  await clickButton(page, "Save its progress");
  await waitForSavedCount(page, 1);

  await reopenSavedItem(page, "Study");
  await clickButton(page, "Measure accuracy");
  await clickButton(page, "Run a study");
  await uploadFiles(page, files);
  await clickButton(page, "Run the study");
  await waitForState(page, "study", "done");
  assert.equal(await locateCell(page, "Subject", "sub-3.csv").inputValue(), "ann");
  assert.equal(await locateCell(page, "Use", "sub-4.csv").inputValue(), "skip");
  await page.getByLabel("Keep the files' names").check();
  const { sessions } = JSON.parse(await downloadFile(page, "report.json"));
  assert.deepEqual(sessions.map(({ person }) => person).sort(), ["1", "2", "5", "ann"]);
});

test("a study keeps saving after a correction, and keeps running in another tab", async (t) => {
  const page = await openPage(t, QUERY);
  await clickButton(page, "Run a study");
  await uploadFiles(page, writeSessions(["sub-1", "sub-2", "sub-3"]));
  await clickButton(page, "Save its progress");
  await waitForSavedCount(page, 1);
  await typeText(locateCell(page, "Subject", "sub-3.csv"), "ann");
  await page.getByText("subject ann, session 1").waitFor();
  const release = await holdStudyAfterFirstUnit(page);
  await clickButton(page, "Run the study");
  await page.getByText("1 finished unit kept").waitFor();

  const progress = page.getByRole("progressbar", { name: "Progress: Run a study" });
  await clickButton(page, "Measure accuracy");
  await waitForResults(page);
  assert.ok(await progress.isVisible());
  await release();
  await progress.waitFor({ state: "hidden" });
  await clickButton(page, "Run a study");
  await waitForState(page, "study", "done");
  await page.getByLabel("3 units done").first().waitFor({ state: "attached" });
  await reopenSavedItem(page, "Study");
  await page.getByText("3 finished units kept").waitFor();
});

test("a saved report keeps its manifest edits and its new name", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-1", "sub-2", "sub-3"])];
  await uploadFiles(page, files);
  await expandSection(page, "Manifest");
  await typeText(locateCell(page, "Subject", "sub-2.csv"), "ann");
  await locateCell(page, "Use", "sub-3.csv").selectOption("skip");
  await page.getByRole("heading", { name: "Mean of 2 people" }).waitFor();
  await waitForResults(page);
  await clickButton(page, "Save in this browser");
  await expandSection(page, "Saved in this browser");
  await typeText(page.getByLabel("Name of Report"), "Pilot, corrected");
  await page.getByRole("button", { name: "Open Pilot, corrected" }).waitFor();

  await reopenSavedItem(page, "Pilot, corrected");
  await uploadFiles(page, files);
  await page.getByText("This run gave the report's accuracies exactly").waitFor();
  await expandSection(page, "Manifest");
  assert.equal(await locateCell(page, "Subject", "sub-2.csv").inputValue(), "ann");
  assert.equal(await locateCell(page, "Use", "sub-3.csv").inputValue(), "skip");
});

test("saving warns of eviction and offers a download unless storage is persistent", async (t) => {
  const mockPersistence = () => {
    navigator.storage.persist = async () => Boolean(globalThis.isPersistent);
  };
  const page = await openPage(t, QUERY, cpuBrowser, mockPersistence);
  const warning = page.getByRole("status").filter({ hasText: "The browser may delete saved work" });
  await uploadFiles(page, writeSessions(["sub-1"]));
  await clickButton(page, "Save in this browser");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    warning.getByRole("button", { name: "Download a copy" }).click(),
  ]);
  await page.getByLabel("Keep the files' names").check();
  const expected = JSON.parse(await downloadFile(page, "Report (JSON)"));
  assert.deepEqual(JSON.parse(readFileSync(await download.path(), "utf8")), expected);

  await page.evaluate(() => Object.assign(globalThis, { isPersistent: true }).isPersistent);
  await clickButton(page, "Save in this browser");
  await warning.waitFor({ state: "detached" });
  await page.getByText("Saved. It is listed").waitFor();
});
