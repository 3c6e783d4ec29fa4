// A result that is shown as done is that of the files, manifest and settings on screen.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runCli, runCliForStderr, waitForResults } from "./browser.js";
import { accelerateWorkerClock, holdMessagesAfter, holdNextJob } from "./pacing.js";
import {
  assertLabelsMatchCli,
  assertMatchesCli,
  clickButton,
  convertToFlags,
  downloadFile,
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
  writeRecording,
  writeSession,
  writeSessions,
  writeTempFile,
} from "./support.js";

const QUERY = "?methods=nearest-mean&episodes=8&permutations=0&shots=1,5";
const FLAGS = convertToFlags(QUERY);
const TRAINING_QUERY = `${QUERY}&train-episodes=5&width=4`;
const TRAINING_FLAGS = ["--method=protonet", "--train-episodes=5", "--width=4"];
const PDF_FILE = { name: "paper.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF-1.7") };

/** Returns `FLAGS` with the values in `changes`. */
const changeFlags = (changes) => convertToFlags({ ...Object.fromEntries(new URLSearchParams(QUERY)), ...changes });
const listManifestRows = (page) => page.getByTestId("manifest").getByRole("rowheader").allInnerTexts();
const saveManifest = async (page) => writeTempFile("edits.csv", await downloadFile(page, "Manifest (CSV)"));

const waitForValue = async (input, value) =>
  input.page().waitForFunction(([input, value]) => input.value === value, [await input.elementHandle(), value]);

async function trainModel(page) {
  await clickButton(page, "Train");
  await waitForState(page, "training", "done");
  return parseModelMetadata(await downloadFile(page, "Download the model", null));
}

function parseModelMetadata(bytes) {
  const { __metadata__ } = JSON.parse(bytes.subarray(8, 8 + bytes.readUInt32LE(0)));
  return JSON.parse(Object.values(__metadata__)[0]);
}

async function runStudy(page) {
  await clickButton(page, "Run the study");
  await waitForState(page, "study", "done");
  return JSON.parse(await downloadFile(page, "report.json"));
}

function assertStudyMatchesCli(report, ...options) {
  const flags = FLAGS.filter((flag) => !flag.startsWith("--permutations"));
  const output = runCli("study", ...options, ...flags, "--protocol=inter", "--json", "--out", join(tempDir, "study"));
  const listScores = ({ groups }) =>
    groups.map(({ people }) => people.map(({ results }) => results.map(({ accuracy }) => accuracy.toFixed(6))));
  assert.deepEqual(listScores(report), listScores(JSON.parse(output)));
}

test("typing continues in the next field while the first one's run starts and ends", async (t) => {
  const page = await openPage(t, QUERY);
  const files = [writeEdf("rest.edf", "a", 1), writeEdf("task.edf", "b", 2)];
  await uploadFiles(page, files);
  await waitForResults(page);
  await page.getByTestId("scalp").waitFor();
  const [bandPass, job] = [locateField(page, "band-pass"), await holdNextJob(page, "Evaluate")];
  await typeText(locateField(page, "notch"), "50", "Tab");
  const [element, { y: initialTop }] = [await bandPass.elementHandle(), await bandPass.boundingBox()];
  await job.waitUntilHeld();
  await page.keyboard.type("1");
  await job.release();
  await waitForState(page, "results", "outdated");
  await page.keyboard.type("-50");
  assert.ok(await element.evaluate((input) => input === document.activeElement));
  // The new result adds a one-line note about the notch filter above the field.
  const { y: top, height } = await bandPass.boundingBox();
  assert.ok(Math.abs(top - initialTop) < height, `the field moved from y = ${initialTop} to ${top}`);
  await page.keyboard.press("Enter");
  await typeText(locateField(page, "drop-channels"), "Fp1, Fp2");
  await waitForResults(page);
  for (const [name, text] of Object.entries({ notch: "50", "band-pass": "1-50", "drop-channels": "Fp1, Fp2" }))
    assert.equal(await locateField(page, name).inputValue(), text);
  await assertMatchesCli(page, ...files, ...FLAGS, "--notch=50", "--band-pass=1-50", "--drop-channels=Fp1,Fp2");
});

test("a cancelled rerun leaves the result out of date, until it runs again", async (t) => {
  const [page, file] = [await openPage(t, QUERY), writeSession("day.csv", "abbaab", 12)];
  await uploadFiles(page, file);
  const previousText = await (await waitForResults(page)).innerText();
  await expandSection(page, "Settings");
  const job = await holdNextJob(page, "Evaluate");
  await typeText(locateField(page, "calibration-seconds"), "10");
  await job.waitUntilHeld();
  await page.getByText("Measure accuracy: Reading").waitFor();
  await clickButton(page, "Cancel");
  assert.equal(await (await waitForState(page, "results", "outdated")).innerText(), previousText);
  assert.match(await page.getByTestId("outdated").innerText(), /Out of date: “Calibration seconds” changed/);
  // An export describes the result, not the form.
  await assertMatchesCli(page, file, ...FLAGS);
  await clickButton(page, "Run it again");
  assert.notEqual(await (await waitForResults(page)).innerText(), previousText);
  await assertMatchesCli(page, file, ...FLAGS, "--calibration-seconds=10");
});

test("a refused drop neither stops a run nor replaces the files of the next one", async (t) => {
  const [page, file] = [await openPage(t, QUERY), writeSession("day.csv", "abbaab", 12)];
  const refusal = page.getByRole("alert").filter({ hasText: "a PDF document" });
  const job = await holdNextJob(page, "Evaluate");
  await uploadFiles(page, file);
  await job.waitUntilHeld();
  await uploadFiles(page, PDF_FILE);
  await refusal.waitFor();
  await job.release();
  await waitForState(page, "results", "done");
  await assertMatchesCli(page, file, ...FLAGS);

  await typeText(locateField(page, "drop-bands"), "gamma");
  await refusal.waitFor({ state: "detached" });
  await waitForResults(page);
  await uploadFiles(page, PDF_FILE);
  await refusal.waitFor();
  await expandSection(page, "Settings");
  await typeText(locateField(page, "shots"), "2,3");
  await waitForState(page, "results", "done");
  assert.equal(await page.getByRole("alert").count(), 0);
  await assertMatchesCli(page, file, ...changeFlags({ shots: "2,3", "drop-bands": "gamma" }));
});

test("a session chosen during a run stays selected, also after a setting changes", async (t) => {
  const page = await openPage(t, QUERY);
  const heading = page.getByRole("region", { name: "Result" }).getByRole("heading", { level: 2 });
  await expandSection(page, "Settings");
  const release = await holdMessagesAfter(page, "Partial", 2);
  await locateField(page, "device").selectOption("cpu");
  await uploadFiles(page, writeSessions(["sub-01", "sub-02", "sub-03", "sub-04"]));
  await page.getByLabel("Session", { exact: true }).selectOption("sub-03.csv");
  await waitForState(page, "results", "running");
  await release();
  await waitForResults(page);
  assert.equal(await heading.innerText(), "sub-03.csv");
  await typeText(locateField(page, "seed"), "4");
  const score = await (await waitForResults(page)).locator("td span").first().innerText();
  assert.equal(await heading.innerText(), "sub-03.csv");
  const [expected] = JSON.parse(
    runCli("evaluate", join(tempDir, "sub-03.csv"), ...FLAGS, "--seed=4", "--json"),
  ).sessions;
  assert.equal(Number.parseFloat(score).toFixed(1), (100 * expected.results[0].accuracy).toFixed(1));
});

test("a refused setting keeps its error across tabs, and the result's inputs can be restored", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-1", "sub-2"])];
  const error = page.getByRole("alert").filter({ hasText: "100 shots" });
  await uploadFiles(page, files);
  const resultsText = await (await waitForResults(page)).innerText();
  await expandSection(page, "Settings");
  await typeText(locateField(page, "shots"), "100");
  await error.waitFor();
  await clickButton(page, "Train a model");
  await clickButton(page, "Measure accuracy");
  await error.waitFor();
  await waitForState(page, "results", "outdated");

  await expandSection(page, "Manifest");
  await typeText(locateCell(page, "Subject", "sub-2.csv"), "ann");
  await page.getByTestId("outdated").getByText("the manifest and “Shots” changed").waitFor();
  await clickButton(page, "Restore its inputs");
  assert.equal(await (await waitForState(page, "results", "done")).innerText(), resultsText);
  assert.equal(await locateField(page, "shots").inputValue(), "1,5");
  await waitForValue(locateCell(page, "Subject", "sub-2.csv"), "2");
  assert.equal(await page.getByRole("alert").count(), 0);
  assert.match(page.url(), /shots=1,5/);
});

test("the manifest lists the latest drop, and its edits apply to those files", async (t) => {
  const page = await openPage(t, TRAINING_QUERY);
  const files = writeSessions(["sub-1", "sub-2", "sub-3", "sub-4", "sub-5", "sub-6"]);
  await clickButton(page, "Train a model");
  await uploadFiles(page, files.slice(0, 2));
  await locateCell(page, "Subject", "sub-1.csv").waitFor();
  await uploadFiles(page, files.slice(2));
  await locateCell(page, "Use", "sub-6.csv").selectOption("skip");
  assert.deepEqual(await listManifestRows(page), ["sub-3.csv", "sub-4.csv", "sub-5.csv", "sub-6.csv"]);
  const { training_people, validation_people } = await trainModel(page);
  assert.deepEqual([training_people, validation_people], [2, 1]);

  await clickButton(page, "Run a study");
  await uploadFiles(page, files.slice(0, 4));
  await locateCell(page, "Use", "sub-1.csv").selectOption("skip");
  assert.deepEqual(await listManifestRows(page), ["sub-1.csv", "sub-2.csv", "sub-3.csv", "sub-4.csv"]);
  assertStudyMatchesCli(await runStudy(page), ...files.slice(1, 4));
});

test("a skipped subject stays out of training after a read option changes and after another drop", async (t) => {
  const [page, files] = [await openPage(t, TRAINING_QUERY), writeSessions(["sub-1", "sub-2", "sub-3"])];
  await clickButton(page, "Train a model");
  await uploadFiles(page, files);
  await locateCell(page, "Use", "sub-2.csv").selectOption("skip");
  await typeText(locateField(page, "drop-channels"), "Fp1");
  await uploadFiles(page, files);
  const actual = await trainModel(page);
  assert.equal(await locateCell(page, "Use", "sub-2.csv").inputValue(), "skip");
  const model = join(tempDir, "model.safetensors");
  runCli("train", files[0], files[2], "--drop-channels=Fp1", ...TRAINING_FLAGS, "--out", model);
  // Training amplifies rounding, so the scores are not compared.
  const omitScores = ({ validation_accuracy: _accuracy, evofa_rate: _rate, ...metadata }) => metadata;
  assert.deepEqual(omitScores(actual), omitScores(parseModelMetadata(readFileSync(model))));
});

test("training shows the CLI's warnings about subjects and classes", async (t) => {
  const page = await openPage(t, TRAINING_QUERY);
  const files = [...writeSessions(["sub-1_ses-1", "sub-1_ses-2"]), writeSession("sub-2_ses-1.csv", "cddccd", 9)];
  const warnings = page.getByTestId("training").locator(".warnings li");
  await clickButton(page, "Train a model");
  await uploadFiles(page, files);
  await locateCell(page, "Use", "sub-1_ses-1.csv").selectOption("train");
  await locateCell(page, "Use", "sub-1_ses-2.csv").selectOption("validate");
  for (const text of ["Subject 1 both trains and validates", "classes differ"])
    await warnings.filter({ hasText: text }).waitFor();
  const options = ["--manifest", await saveManifest(page), ...TRAINING_FLAGS];
  const stderr = runCliForStderr("train", ...files, ...options, "--out", join(tempDir, "warned.safetensors"));
  for (const text of await warnings.allInnerTexts())
    assert.ok(stderr.replaceAll(`${tempDir}/`, "").includes(text), text);
});

test("the recording's sample rate does not apply to the calibration", async (t) => {
  const page = await openPage(t, "");
  const calibration = writeRecording("calibration.csv", "abbaab", 128, true);
  const recording = writeRecording("recording.csv", "baab", 256, false);
  await clickButton(page, "Label a recording");
  await uploadFiles(page, calibration);
  await waitForState(page, "labels", "done");
  await uploadFiles(page, recording);
  await typeText(page.getByTestId("question").getByRole("textbox"), "256");
  await page.getByRole("heading", { name: "recording.csv" }).waitFor();
  assert.match(
    await page.getByTestId("labels").innerText(),
    /calibration was read .* 128 Hz.*recording was read .* 256 Hz/,
  );
  assert.equal(await locateField(page, "sample-rate").inputValue(), "");
  assert.equal(await locateField(page, "recording-sample-rate").inputValue(), "256");
  await assertLabelsMatchCli(page, recording, "--calibration", calibration, "--recording-sample-rate=256");
});

test("labelling queues an early recording, and applies the seed and smoothing on screen", async (t) => {
  const page = await openPage(t, "?seed=7&predict-shots=3");
  const [first, second] = writeSessions(["first", "second"]);
  const [recording, flags] = [writeSession("next.csv", "baab", 15, () => ""), ["--seed=7", "--shots=3"]];
  await clickButton(page, "Label a recording");
  const job = await holdNextJob(page, "ReadFiles");
  await uploadFiles(page, first);
  await job.waitUntilHeld();
  await uploadFiles(page, recording);
  await job.release();
  await page.getByRole("heading", { name: "next.csv" }).waitFor();
  assert.equal(await locateField(page, "seed").inputValue(), "7");
  await assertLabelsMatchCli(page, recording, "--calibration", first, ...flags);

  await clickButton(page, "Calibrate on another session");
  await waitForState(page, "labels", "outdated");
  await typeText(locateField(page, "smooth"), "3");
  await uploadFiles(page, second);
  await uploadFiles(page, recording);
  await assertLabelsMatchCli(page, recording, "--calibration", second, ...flags, "--smooth=3");
});

test("a stopped training run resumes only with its own settings", async (t) => {
  const page = await openPage(t, "?train-episodes=120&width=4");
  await clickButton(page, "Train a model");
  await uploadFiles(page, writeSessions(["sub-1"]));
  await locateCell(page, "Subject", "sub-1.csv").waitFor();
  await accelerateWorkerClock(page);
  const release = await holdMessagesAfter(page, "Steps");
  await clickButton(page, "Train");
  await page.getByText(/Episode \d+ of 120\. About/).waitFor();
  await clickButton(page, "Stop");
  await release();
  await waitForState(page, "training", "stopped");
  await typeText(locateField(page, "train-episodes"), "150");
  await waitForState(page, "training", "outdated");
  assert.equal(await page.getByRole("button", { name: "Resume" }).count(), 0);
  await clickButton(page, "Restore its inputs");
  assert.equal(await locateField(page, "train-episodes").inputValue(), "120");
  await clickButton(page, "Resume");
  assert.match(await (await waitForState(page, "training", "done")).innerText(), /Episode 120 of 120/);
});

test("a study applies a session ID that is not a number, and a blank subject reverts", async (t) => {
  const page = await openPage(t, QUERY);
  const files = writeSessions([1, 2, 3].flatMap((subject) => [`sub-${subject}_ses-1`, `sub-${subject}_ses-2`]));
  await clickButton(page, "Run a study");
  await uploadFiles(page, files);
  await typeText(locateCell(page, "Subject", "sub-2_ses-1.csv"), "", "Tab");
  assert.equal(await locateCell(page, "Subject", "sub-2_ses-1.csv").inputValue(), "2");
  await typeText(locateCell(page, "Session", "sub-1_ses-1.csv"), "x");
  const report = await runStudy(page);
  assert.match(await page.getByRole("row", { name: "sub-1_ses-1.csv" }).innerText(), /subject 1, session 2/);
  assertStudyMatchesCli(report, ...files, "--manifest", await saveManifest(page));
});

test("a saved report keeps its read options across tabs, and makes one claim about a rerun", async (t) => {
  const [page, files] = [await openPage(t, `${QUERY}&drop-bands=gamma`), writeSessions(["sub-1", "sub-2"])];
  const verdict = page.getByTestId("reopened");
  await uploadFiles(page, files[0]);
  await clickButton(page, "Save in this browser");
  await page.getByText("Saved in this browser (1)").waitFor();
  await page.goto(page.url().split("?")[0]);
  await expandSection(page, "Saved in this browser");
  await page.getByRole("button", { name: "Open Report" }).click();
  await verdict.waitFor();
  await clickButton(page, "Train a model");
  await clickButton(page, "Measure accuracy");
  await uploadFiles(page, files[0]);
  await verdict.getByText("This run gave the report's accuracies exactly").waitFor();
  await assertMatchesCli(page, files[0], ...FLAGS, "--drop-bands=gamma");

  await uploadFiles(page, files);
  await verdict.getByText("does not reproduce the report").waitFor();
  assert.doesNotMatch(await verdict.innerText(), /gave the report's accuracies/);
});

test("the URL follows the form without class names, and an unknown parameter is reported", async (t) => {
  const page = await openPage(t, `${QUERY}&shot=1`);
  const file = writeSession("day.csv", "abcbcacab", 8, (label) => (label === "c" ? "zelda" : label));
  await page.getByRole("alert").filter({ hasText: 'unknown setting: "shot"' }).waitFor();
  await uploadFiles(page, file);
  await waitForState(page, "results", "done");
  await typeText(locateField(page, "drop-bands"), "gamma");
  await typeText(locateField(page, "drop-classes"), "zelda");
  await waitForResults(page);
  assert.doesNotMatch(page.url(), /zelda|day|shot=/);
  await page.reload();
  assert.equal(await locateField(page, "drop-bands").inputValue(), "gamma");
  assert.equal(await locateField(page, "drop-classes").inputValue(), "");
  await uploadFiles(page, file);
  await waitForResults(page);
  await assertMatchesCli(page, file, ...FLAGS, "--drop-bands=gamma");
});

test("the tabs share the manifest, whose download gives the same result in the CLI and on the page", async (t) => {
  const [page, files] = [await openPage(t, QUERY), writeSessions(["sub-1", "sub-2", "sub-3", "sub-4"])];
  const edits = [
    ["Label a recording", "Subject", "sub-1.csv", "ann"],
    ["Train a model", "Subject", "sub-2.csv", "ann"],
    ["Run a study", "Session", "sub-1.csv", "2"],
    ["Measure accuracy", "Session", "sub-2.csv", "1"],
  ];
  await uploadFiles(page, files);
  await page.getByRole("heading", { name: "Mean of 4 people" }).waitFor();
  for (const [index, [tab, column, path, text]] of edits.entries()) {
    await clickButton(page, tab);
    await expandSection(page, "Manifest");
    for (const [, column, path, text] of edits.slice(0, index))
      assert.equal(await locateCell(page, column, path).inputValue(), text, tab);
    await typeText(locateCell(page, column, path), text);
  }
  await locateCell(page, "Use", "sub-4.csv").selectOption("skip");
  await page.getByRole("heading", { name: "Mean of 2 people" }).waitFor();
  const [resultsText, manifest] = [await (await waitForResults(page)).innerText(), await saveManifest(page)];
  await assertMatchesCli(page, ...files, ...FLAGS, "--manifest", manifest);

  await page.reload();
  await uploadFiles(page, files);
  await page.getByRole("heading", { name: "Mean of 4 people" }).waitFor();
  await uploadFiles(page, manifest);
  await page.getByRole("heading", { name: "Mean of 2 people" }).waitFor();
  assert.equal(await (await waitForResults(page)).innerText(), resultsText);
  await expandSection(page, "Manifest");
  assert.equal(await locateCell(page, "Subject", "sub-2.csv").inputValue(), "ann");
});

test("a file with several sessions has a manifest row for each part", async (t) => {
  const page = await openPage(t, QUERY);
  const file = joinSessions("sub-7.csv", writeSessions(["first", "second", "third"]));
  await uploadFiles(page, file);
  await waitForResults(page);
  await expandSection(page, "Manifest");
  await locateCell(page, "Use", "sub-7.csv, part 2").selectOption("skip");
  await typeText(locateCell(page, "Subject", "sub-7.csv, part 3"), "bo");
  await page.getByRole("heading", { name: "Mean of 2 people" }).waitFor();
  await waitForResults(page);
  assert.deepEqual(await listManifestRows(page), ["sub-7.csv", ...[1, 2, 3].map((part) => `sub-7.csv, part ${part}`)]);
  await assertMatchesCli(page, file, ...FLAGS, "--manifest", await saveManifest(page));
});
