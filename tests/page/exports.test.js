// Exports describe what is on screen, identify no subject, and can be published.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runCli, waitForResults } from "./browser.js";
import {
  assertMatchesCli,
  clickButton,
  convertToFlags,
  downloadFile,
  expandSection,
  getFixturePath,
  locateField,
  openPage,
  tempDir,
  typeText,
  uploadFiles,
  writeEdf,
  writeSession,
  writeSessions,
  writeTempFile,
} from "./support.js";

const QUERY = "?methods=nearest-mean&episodes=8&permutations=0&shots=1,5";
const FLAGS = convertToFlags(QUERY);
const needsLatex = { skip: spawnSync("pdflatex", ["--version"]).error && "needs pdflatex" };

/** Returns the text of SVG or HTML `markup`, with single spaces. */
const extractText = (markup) => markup.replaceAll(/<[^>]*>/g, " ").replaceAll(/\s+/g, " ");
const listNames = (list) => list.locator("li input").evaluateAll((inputs) => inputs.map(({ value }) => value));

test("exports keep each subject's number, and the page shows the key to the others", async (t) => {
  const page = await openPage(t, QUERY);
  await uploadFiles(page, writeSessions(["sub-02", "sub-03", "sub-07", "sub-pilot"]));
  await waitForResults(page);
  const aliases = new Set((await downloadFile(page, "Table (CSV)")).match(/Person \d+/g));
  assert.deepEqual([...aliases], ["Person 2", "Person 3", "Person 7", "Person 8"]);
  assert.match(await page.getByTestId("aliases").innerText(), /Person 8 is pilot/);
});

test("surnames in file names prompt for the subject, and reach no export", async (t) => {
  const page = await openPage(t, QUERY);
  const names = ["Nagy_rest", "Nagy_task", "Okafor_rest", "Okafor_task"];
  const files = names.map((name, index) => writeEdf(`${name}.edf`, "ab"[index % 2], index + 1));
  await uploadFiles(page, files);
  await page.getByTestId("question").getByRole("button", { name: "word-1" }).click();
  await page.getByRole("heading", { name: "Mean of 2 people" }).waitFor();
  await waitForResults(page);
  await assertMatchesCli(page, ...files, ...FLAGS, "--person=word-1");
  for (const link of [
    "Figure (SVG)",
    "Table (CSV)",
    "Tables (LaTeX)",
    "Report (HTML)",
    "Report (JSON)",
    "Scalp maps (SVG)",
  ])
    assert.doesNotMatch(await downloadFile(page, link), /Nagy|Okafor/, link);
});

test("eight subjects give a mean with their points, a methods paragraph and LaTeX of the chosen one", async (t) => {
  const page = await openPage(
    t,
    "?methods=calibrated,nearest-mean,lda&episodes=4&permutations=0&shots=1,5&split=trial",
  );
  const mapLabel = (label) => (label === "a" ? "α ≥ 5" : "--rest");
  const files = [1, 2, 3, 4, 5, 6, 7, 8].map((subject) =>
    writeSession(`sub-0${subject}.csv`, "abbaab", 6 + subject, mapLabel),
  );
  await uploadFiles(page, files);
  await waitForResults(page);
  assert.equal(await page.locator('.chart [data-subjects-of="nearest-mean"] .subject').count(), 8 * 2);
  const html = await downloadFile(page, "Report (HTML)");
  const paragraph = extractText(/<p>We evaluated.*?<\/p>/s.exec(html)[0]);
  for (const count of [/8 subjects/, /48 trials/, /\d folds/]) assert.match(paragraph, count);
  assert.doesNotMatch(paragraph, /In the first session|--(shots|episodes|methods)/);

  await page.getByLabel("Session", { exact: true }).selectOption("sub-07.csv");
  const score = await (await waitForResults(page)).locator("td span").first().innerText();
  const tables = await downloadFile(page, "Tables (LaTeX)");
  assert.deepEqual([...new Set(tables.match(/Person \d+|Mean of/g))], ["Person 7"]);
  assert.ok(tables.includes(Number.parseFloat(score).toFixed(1)));
  // LaTeX would typeset two adjacent hyphens as a dash.
  assert.match(tables, /^[^%\n]*-\S*-\S*rest/m);
  assert.doesNotMatch(tables, /^[^%\n]*--/m);

  await clickButton(page, "Compare the sessions");
  const rowCount = await page.getByTestId("comparison").getByRole("rowheader").count();
  const comparison = await downloadFile(page, "Comparison (LaTeX)");
  assert.ok(rowCount >= 24);
  assert.equal(comparison.match(/^.* & .*\d\.\d.*\\\\$/gm).length, rowCount);
  await t.test("pdflatex fits every row on a page", needsLatex, () => {
    writeTempFile("paper.tex", `\\documentclass{article}\\begin{document}\n${tables}\n${comparison}\n\\end{document}`);
    const log = execFileSync("pdflatex", ["-halt-on-error", "paper.tex"], { cwd: tempDir, encoding: "utf8" });
    assert.doesNotMatch(log, /Float too large|Overfull/);
  });
});

test("a figure's title and axis range reach its export, and scalp maps keep long class names", async (t) => {
  const [page, outputDirectory] = [await openPage(t, QUERY), join(tempDir, "titled")];
  const file = writeSession(
    "day.csv",
    "abbaab",
    12,
    (label) => `imagined movement ${label === "a" ? "left" : "right"}`,
  );
  await uploadFiles(page, file);
  await waitForResults(page);
  await typeText(page.getByLabel("Title", { exact: true }), "Left & right");
  await typeText(locateField(page, "axis-range"), "20, 100");
  await waitForResults(page);
  runCli("evaluate", file, ...FLAGS, "--title=Left & right", "--axis-range=20,100", "--out", outputDirectory);
  const svg = await downloadFile(page, "Figure (SVG)");
  assert.equal(svg, readFileSync(join(outputDirectory, "accuracy.svg"), "utf8"));
  assert.match(extractText(svg), /Left &amp; right.* 20% /);
  assert.match(extractText(await page.locator(".chart:not(.scalp)").innerHTML()), /Left &amp; right.* 20% /);
  assert.match(
    extractText(await downloadFile(page, "Scalp maps (SVG)")),
    /imagined movement left .*imagined movement right/,
  );
});

test("compared and saved results say what differs, and can be renamed", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-ann", "sub-bo", "sub-cy", "sub-di"])];
  const comparison = page.getByTestId("comparison");
  const addResult = async () => {
    await waitForResults(page);
    await clickButton(page, "Add to the comparison");
  };
  await uploadFiles(page, files.slice(0, 2));
  await addResult();
  await uploadFiles(page, files.slice(2));
  await addResult();
  await clickButton(page, "Save in this browser");
  await expandSection(page, "Settings");
  await typeText(locateField(page, "seed"), "3");
  await addResult();
  await clickButton(page, "Save in this browser");
  await page.getByText("Saved in this browser (2)").waitFor();
  const [newer, older] = await listNames(page.getByTestId("saved"));
  assert.deepEqual([newer.includes("Seed 3"), older.includes("Seed")], [true, false]);
  const names = await listNames(comparison);
  for (const [index, pattern] of [/ann and bo; Seed 0$/, /cy and di; Seed 0$/, /cy and di; Seed 3$/].entries())
    assert.match(names[index], pattern);

  await typeText(comparison.getByLabel("Name of A"), "Controls");
  const csv = await downloadFile(page, "Comparison (CSV)");
  for (const pattern of [/A: Controls/, /B: .*data set 2.*Seed 0/, /C: .*data set 2.*Seed 3/])
    assert.match(csv, pattern);
  assert.doesNotMatch(csv, /\b(ann|bo|cy|di)\b/);
  assert.match(extractText(await downloadFile(page, "Comparison (SVG)")), /Controls/);
});

test("three subjects who are compared one by one have distinct labels in the export", async (t) => {
  const page = await openPage(t, QUERY);
  for (const file of writeSessions(["ann", "bo", "cy"])) {
    await uploadFiles(page, file);
    await waitForResults(page);
    await clickButton(page, "Add to the comparison");
  }
  assert.deepEqual(await listNames(page.getByTestId("comparison")), ["ann.csv", "bo.csv", "cy.csv"]);
  const csv = await downloadFile(page, "Comparison (CSV)");
  for (const pattern of [/A: .*data set 1/, /B: .*data set 2/, /C: .*data set 3/]) assert.match(csv, pattern);
});

test("the chart says when a method used the user's model", async (t) => {
  const page = await openPage(t, "?methods=protonet&episodes=2&permutations=0&shots=1");
  const chart = page.locator(".chart:not(.scalp)");
  await uploadFiles(page, [getFixturePath("0.1.0/model.safetensors"), writeSession("day.csv", "abab", 8)]);
  await waitForResults(page);
  assert.match(extractText(await chart.innerHTML()), /own model/);
  assert.match(extractText(await downloadFile(page, "Figure (SVG)")), /own model/);
  await clickButton(page, "Use the built-in model");
  await waitForResults(page);
  assert.doesNotMatch(extractText(await chart.innerHTML()), /own model/);
});
