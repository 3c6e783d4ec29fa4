// Exports, reopened reports, comparisons and accessibility.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { runCli, waitForResults } from "./browser.js";
import {
  clickButton,
  cpuBrowser,
  downloadFile,
  expandSection,
  fillFields,
  getFixturePath,
  locateField,
  openPage,
  tempDir,
  typeText,
  uploadFiles,
  waitForState,
  writeSession,
} from "./support.js";

const FAST_QUERY = "?episodes=12&shots=1,5&train-episodes=20&width=4";

test("exports match the CLI's, anonymise subjects and escape names", async (t) => {
  const page = await openPage(t, `${FAST_QUERY}&methods=nearest-mean&permutations=0`);
  const [file, outputDir] = [
    writeSession("zelda.csv", "abbaab", 12, (label) => `<img src=${label}>`),
    join(tempDir, "out"),
  ];
  const flags = "--episodes 12 --shots 1,5 --methods nearest-mean --permutations 0".split(" ");
  runCli("evaluate", file, ...flags, "--out", outputDir, "--episodes-out", join(outputDir, "episodes.json"));
  await uploadFiles(page, file);
  await waitForResults(page);
  const links = { "Figure (SVG)": "accuracy.svg", "Table (CSV)": "results.csv", "Tables (LaTeX)": "tables.tex" };
  for (const [link, name] of Object.entries(links))
    assert.equal(await downloadFile(page, link), readFileSync(join(outputDir, name), "utf8"));
  const [episodes] = await Promise.all([page.waitForEvent("download"), clickButton(page, "Episodes (JSON)")]);
  assert.equal(readFileSync(await episodes.path(), "utf8"), readFileSync(join(outputDir, "episodes.json"), "utf8"));
  assert.doesNotMatch(await downloadFile(page, "Report (JSON)"), /zelda/);

  const png = await downloadFile(page, "Figure (PNG)", null);
  writeFileSync("test-results/figure.png", png);
  assert.deepEqual([png.toString("latin1", 1, 4), png.readUInt32BE(16), png.length > 50_000], ["PNG", 2580, true]);

  const [reportPage, requests] = [await cpuBrowser.newPage(), []];
  reportPage.on("request", (request) => requests.push(request.url()));
  await reportPage.setContent(await downloadFile(page, "Report (HTML)"));
  assert.match(await reportPage.innerText("body"), /Person 1, session 1.*2 classes \(<img src=a> and <img src=b>\)/s);
  assert.deepEqual([requests, await findSeriousViolations(reportPage)], [[], []]);
  await reportPage.screenshot({ path: "test-results/html-report.png", fullPage: true });
  await reportPage.close();

  await page.getByLabel("Keep the files' names").check();
  assert.match(await downloadFile(page, "Table (CSV)"), /zelda\.csv/);

  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), clickButton(page, "Choose a folder")]);
  await chooser.setFiles(outputDir);
  await page.getByRole("heading", { name: "Person 1, session 1" }).waitFor();
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("a report reopens, and reruns to the same results with its data", async (t) => {
  const firstPage = await openPage(t, "?episodes=14&shots=2,3&seed=5&drop-bands=delta&methods=calibrated,nearest-mean");
  const [file, report] = [writeSession("day.csv", "abbaab", 12), join(tempDir, "report.json")];
  await uploadFiles(firstPage, file);
  const resultsText = await (await waitForResults(firstPage)).innerText();
  writeFileSync(report, await downloadFile(firstPage, "Report (JSON)"));

  const page = await openPage(t, "");
  await uploadFiles(page, report);
  assert.equal(await (await waitForResults(page)).innerText(), resultsText);
  await uploadFiles(page, file);
  await page.getByText("This run gave the report's accuracies exactly").waitFor();
  assert.equal(await (await waitForResults(page)).innerText(), resultsText);
  await uploadFiles(page, writeSession("other.csv", "abbaab", 13));
  await page.getByText("The data are not the report's").waitFor();
  await uploadFiles(page, {
    name: "cut.json",
    mimeType: "application/json",
    buffer: readFileSync(report).subarray(0, 900),
  });
  await page.getByRole("alert").getByText("cut.json: the file is cut short").waitFor();
});

test("data files and exported files are distinguished", async (t) => {
  const [page, dataDir] = [await openPage(t, `${FAST_QUERY}&methods=nearest-mean`), join(tempDir, "lab")];
  mkdirSync(dataDir);
  const file = writeSession("lab/day.csv", "abbaab", 12);
  runCli("evaluate", file, ..."--episodes 4 --shots 3 --methods nearest-mean --out".split(" "), dataDir);
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), clickButton(page, "Choose a folder")]);
  await chooser.setFiles(dataDir);
  await page.getByRole("heading", { name: "day.csv" }).waitFor();
  assert.match(await (await waitForResults(page)).innerText(), /5 shots/);
  assert.equal(await page.getByTestId("reopened").count(), 0);

  const exported = ["report.json", "results.csv", "accuracy.svg", "tables.tex"].map((name) => join(dataDir, name));
  await uploadFiles(page, exported);
  await page.getByText("A report is open").waitFor();
  assert.equal(await page.getByRole("alert").count(), 0);
  await uploadFiles(page, [...exported, writeSession("labels.csv", "abbaab", 12)]);
  await page.getByText("This run gave the report's accuracies exactly").waitFor();
  await page.getByRole("heading", { name: "labels.csv" }).waitFor();
});

test("the first release's report, model, labels and study open", async (t) => {
  const page = await openPage(t, "");
  await uploadFiles(page, ["0.1.0/report.json", "0.1.0/model.safetensors", "data/sub-3.csv"].map(getFixturePath));
  await page.getByText("The method Calibrated prototypes has changed").waitFor();
  await page.getByText("Nearest mean, ProtoNet and ProtoNet + EvoFA gave the report's accuracies").waitFor();
  await uploadFiles(page, getFixturePath("0.1.0/labels.json"));
  await page.getByTestId("labels").getByText("Of 24 windows").waitFor();
  await uploadFiles(page, getFixturePath("0.1.0/study.json"));
  await page.getByTestId("study").getByText("mean ± SD over 3 people").waitFor();
});

test("runs and sessions can be compared, and a point has a tooltip", async (t) => {
  const page = await openPage(t, FAST_QUERY);
  const comparison = page.getByTestId("comparison");
  await uploadFiles(
    page,
    [1, 2].map((day) => writeSession(`sub-1_ses-${day}.csv`, "abbaab", 10 + day)),
  );
  await waitForResults(page);
  await clickButton(page, "Compare the sessions");
  await fillFields(page, { "drop-bands": "gamma" });
  await page.getByText("Left out as asked: gamma").waitFor();
  const value = await (await waitForResults(page)).locator("td span").first().innerText();
  await clickButton(page, "Add to the comparison");
  await comparison.getByText("Bands to leave out: gamma (held-out trials)").waitFor();
  const row = comparison.getByRole("row", { name: "Calibrated prototypes, C" });
  assert.ok((await row.getByRole("cell").first().innerText()).startsWith(value));
  assert.match(await downloadFile(page, "Comparison (CSV)"), /B: Person 1, session 2/);

  await page.locator('.chart [data-method="calibrated"] circle').first().hover();
  assert.ok((await page.getByRole("tooltip").innerText()).startsWith(`Calibrated prototypes, 1 shot: ${value}% (95%`));
  await page.screenshot({ path: "test-results/hover.png" });
});

async function findSeriousViolations(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run());
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  return serious.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)}`);
}

test("every view passes axe and fits the screen, in light and dark, at desktop and phone width", async (t) => {
  const page = await openPage(t, FAST_QUERY);
  const checkView = async (view) => {
    await page
      .locator("details")
      .evaluateAll((elements) => elements.map((element) => Object.assign(element, { open: true })));
    for (const [colorScheme, width] of [
      ["dark", 768],
      ["dark", 390],
      ["light", 390],
      ["dark", 1320],
      ["light", 1320],
    ]) {
      const name = `${view}-${colorScheme}-${width}`;
      await page.setViewportSize({ width, height: 1000 });
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `test-results/${name}.png`, fullPage: true });
      assert.deepEqual(await findSeriousViolations(page), [], name);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), name);
    }
  };
  /** Checks the active tab with an invalid value in `field`, which shows an error and outdates the result. */
  const checkOutdatedView = async (testId, field) => {
    await waitForState(page, testId, "done");
    await expandSection(page, "Manifest");
    await typeText(locateField(page, field), "x");
    await page.getByRole("alert").waitFor();
    await waitForState(page, testId, "outdated");
    await checkView(`${testId}-outdated`);
    await clickButton(page, "Restore its inputs");
    await waitForState(page, testId, "done");
  };
  const files = [1, 2, 3].map((subject) => writeSession(`sub-${subject}.csv`, "abbaab", 10 + subject));
  await page.getByText("Works offline").waitFor();
  await checkView("start");
  await uploadFiles(page, "tests/fixtures/unlabelled.npz");
  await page.getByRole("alert").waitFor();
  await checkView("refusal");
  await uploadFiles(page, files);
  await clickButton(page, "Compare the sessions");
  await clickButton(page, "Remove C");
  await clickButton(page, "Save in this browser");
  await page.getByTestId("scalp").waitFor();
  await page.getByTestId("saved").waitFor();
  await checkView("results");
  await checkOutdatedView("results", "seed");
  await clickButton(page, "Train a model");
  await clickButton(page, "Train");
  await checkOutdatedView("training", "width");
  await clickButton(page, "Run a study");
  await clickButton(page, "Run the study");
  await checkOutdatedView("study", "width");
  await clickButton(page, "Label a recording");
  await clickButton(page, "Calibrate on another session");
  await uploadFiles(page, files[0]);
  await uploadFiles(page, files[1]);
  await checkOutdatedView("labels", "smooth");
});

test("a figure can be exported with the keyboard alone", async (t) => {
  const page = await openPage(t, FAST_QUERY);
  const tabTo = async (text) => {
    await page.getByText(text).first().waitFor();
    for (let presses = 0; presses < 60; presses++) {
      await page.keyboard.press("Tab");
      if ((await page.evaluate(() => document.activeElement.textContent)).startsWith(text)) return;
    }
    assert.fail(`Tab never reached ${text}`);
  };
  await tabTo("Try a sample");
  await page.keyboard.press("Enter");
  await tabTo("Figure (SVG)");
  const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("Enter")]);
  assert.match(readFileSync(await download.path(), "utf8"), /Simulated sample/);
  await page.getByRole("status").getByText("The run has ended.").waitFor({ state: "attached" });
});
