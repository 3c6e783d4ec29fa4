import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { DATA_DIR, runCli, waitForResults } from "./browser.js";
import { accelerateWorkerClock, holdMessagesAfter, holdStudyAfterFirstUnit } from "./pacing.js";
import {
  assertMatchesCli,
  convertToFlags,
  downloadFile,
  dropPaths,
  expandSection,
  fillFields,
  gpuBrowser,
  listLoadedEngines,
  locateCell,
  locateField,
  needsData,
  openPage,
  tempDir,
  typeText,
  uploadFiles,
  waitForState,
  writeRecording,
  writeSession,
} from "./support.js";

test("CPU results match the CLI's", async (t) => {
  const page = await openPage(t, "?episodes=20&shots=1,5&seed=3");
  const file = writeSession("day.csv", "abcbcacab", 12);
  await uploadFiles(page, file);
  const table = await waitForResults(page);
  assert.equal(await table.getAttribute("data-device"), "cpu");
  assert.match(await page.getByTestId("device").innerText(), /CPU/);
  assert.match(await page.getByTestId("read").innerText(), /108 of unstated length/);
  const [first] = await assertMatchesCli(page, file, "--episodes", "20", "--shots", "1,5", "--seed", "3");
  assert.equal(await table.locator("td span").first().innerText(), (100 * first.accuracy).toFixed(1));
  assert.equal(await page.locator('.chart [data-method="protonet+evofa"] circle').count(), 4);
  assert.equal(await page.locator('.chart [data-method="protonet+evofa"] .interval').count(), 2);
  assert.equal(await page.locator(".chart .chance").count(), 2);
});

test("the sample is labelled as simulated, and a short run fetches only the CPU engine", async (t) => {
  const page = await openPage(t, "?episodes=10", gpuBrowser);
  await page.getByRole("button", { name: "Try a sample" }).click();
  assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "cpu");
  assert.equal(await page.getByRole("heading", { name: "Simulated sample" }).count(), 1);
  assert.deepEqual(listLoadedEngines(page), ["cpu"]);
  const getGzipKilobytes = (names) =>
    names.reduce((sum, name) => sum + gzipSync(readFileSync(join("dist", name))).length, 0) / 1000;
  const files = [...new Set(page.fetchedPaths)].map((name) => name || "index.html");
  assert.ok(getGzipKilobytes(files.filter((name) => !name.includes("engine"))) < 500);
  assert.ok(getGzipKilobytes(files) < 3100, `${getGzipKilobytes(files)} KB`);
});

test("a workbook, an HDF5 file and another head each run on the CPU engine", async (t) => {
  for (const [file, method] of [
    ["tests/fixtures/parsers/book.xlsx", "nearest-mean"],
    ["tests/fixtures/parsers/plain.h5", "nearest-mean"],
    [writeSession("heads.csv", "abab", 6), "matchingnet"],
  ]) {
    const page = await openPage(t, `?episodes=4&shots=1&methods=${method}`);
    await uploadFiles(page, file);
    await waitForResults(page);
    assert.deepEqual(listLoadedEngines(page), ["cpu"]);
    await assertMatchesCli(page, file, "--episodes", "4", "--shots", "1", "--methods", method);
  }
});

test("a drop event opens the file, and its names are escaped", async (t) => {
  const page = await openPage(t, "?episodes=5&methods=nearest-mean");
  const text = readFileSync(
    writeSession("names.csv", "abba", 12, (label) => `<img src=${label}>`),
    "utf8",
  );
  const dataTransfer = await page.evaluateHandle((content) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([content], "<img src=x>.csv"));
    return transfer;
  }, text);
  await page.locator(".drop-zone").dispatchEvent("drop", { dataTransfer });
  await waitForResults(page);
  assert.match(await page.getByTestId("read").innerText(), /<img src=a>/);
  assert.equal(await page.locator("main img").count(), 0);
});

test("an ambiguous column prompts with a preview, and the answer can be changed", async (t) => {
  const page = await openPage(t, "?episodes=5&shots=1&methods=nearest-mean");
  const file = writeSession("custom.csv", "abbaab", 12);
  writeFileSync(file, readFileSync(file, "utf8").replace("label,trial", "mood,video"));
  await uploadFiles(page, file);
  const question = page.getByTestId("question");
  await question.getByRole("columnheader", { name: "Fp1_delta" }).waitFor();
  await page.screenshot({ path: "test-results/question.png", fullPage: true });
  await question.getByRole("button", { name: "mood" }).click();
  await question.getByText("whether a column numbers the trials").waitFor();
  await question.getByRole("button", { name: "video" }).click();
  await page.getByTestId("read").getByText("3 trials, 36 windows").first().waitFor();
  await waitForResults(page);
  const flags = ["--episodes", "5", "--shots", "1", "--methods", "nearest-mean"];
  await assertMatchesCli(page, file, ...flags, "--label-column", "mood", "--trial-column", "video");
  await page.getByTestId("scalp").waitFor();
  assert.equal(await page.locator('[data-testid="scalp"] g[clip-path]').count(), 10);
  await page.locator("select[name=trial-column]").selectOption("none");
  await page.getByText("each run of one label is one").waitFor();
});

test("a header file is matched to its data among the dropped files", async (t) => {
  const page = await openPage(t, "?episodes=5&shots=1&methods=nearest-mean&split=window");
  await uploadFiles(page, "tests/fixtures/parsers/vision.vhdr");
  await page.getByRole("alert").filter({ hasText: "it needs vision.eeg" }).waitFor();
  await uploadFiles(
    page,
    ["eeg", "vhdr", "vmrk"].map((extension) => `tests/fixtures/parsers/vision.${extension}`),
  );
  await page.getByTestId("read").getByText("Stimulus/b").first().waitFor();
});

test("features from raw recordings match the CLI's and can be saved", needsData, async (t) => {
  const page = await openPage(t, "?episodes=20");
  const files = [1, 2].map((number) => join(DATA_DIR, `data/eegmat/raw/Subject31_${number}.edf`));
  await uploadFiles(page, files);
  await waitForResults(page);
  assert.match(await page.getByTestId("flags").innerText(), /2 of 62 windows in which every channel is flat/);
  await expandSection(page, "Manifest");
  await typeText(locateCell(page, "Class", "Subject31_1.edf"), "rest");
  await typeText(locateCell(page, "Class", "Subject31_2.edf"), "arithmetic");
  await page.getByTestId("read").getByText("as given. (rest and arithmetic)").waitFor();
  await waitForResults(page);
  await fillFields(page, { "window-seconds": 2 });
  await page.getByTestId("read").getByText("of 2 s").waitFor();
  await waitForResults(page);
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Save the features" }).click();
  const [pageOutput, cliOutput] = ["page.npz", "command.npz"].map((name) => join(tempDir, name));
  await (await download).saveAs(pageOutput);
  runCli("features", ...files, "--labels", "rest,arithmetic", "--window-seconds", "2", "--out", cliOutput);
  const [a, b] = [pageOutput, cliOutput].map((file) => JSON.parse(runCli("inspect", file, "--json")).sessions[0]);
  assert.deepEqual(a.trials, b.trials);
  assert.ok(a.class_means.flat().every((mean, index) => Math.abs(mean - b.class_means.flat()[index]) < 2e-4));
});

test("trials as shots, a baseline and preprocessing match the CLI", async (t) => {
  const page = await openPage(t, "?episodes=12&shots=1,3&methods=calibrated");
  const file = writeRecording("trials.csv", "abbaababbaab", 128, true);
  await uploadFiles(page, file);
  await waitForResults(page);
  await expandSection(page, "Settings");
  await page.getByLabel("CSP + LDA").first().check();
  await locateField(page, "unit").selectOption("trial");
  await fillFields(page, { "band-pass": "4-40" });
  await page.getByTestId("read").getByText("Butterworth").first().waitFor();
  await waitForResults(page);
  await page.getByText("Shots (labelled trials per class)").waitFor();
  const flags = "episodes=12&shots=1,3&methods=calibrated,csp-lda&unit=trial&band-pass=4-40";
  await assertMatchesCli(page, file, ...convertToFlags(flags));
});

test("an invalid file shows an error and keeps earlier results", async (t) => {
  const page = await openPage(t, "?episodes=5&shots=5,10");
  await uploadFiles(page, writeSession("good.csv", "abab", 12));
  const before = await (await waitForResults(page)).innerText();
  // A file that can be parsed stays open, so that it can be corrected. The result is then that of other files.
  for (const [buffer, cause, state] of [
    [Buffer.alloc(0), /is empty/, "done"],
    [readFileSync("tests/fixtures/plain.npz").subarray(0, 900), /cut short/, "done"],
    [Buffer.from("%PDF-1.7"), /a PDF document/, "done"],
    [readFileSync("tests/fixtures/unlabelled.npz"), /no labels/, "outdated"],
    [readFileSync(writeSession("tiny.csv", "abab", 2)), /too few windows for 5 and 10 shots/, "outdated"],
  ]) {
    await uploadFiles(page, { name: "bad.npz", mimeType: "application/octet-stream", buffer });
    await page.getByRole("alert").filter({ hasText: cause }).waitFor();
    assert.equal(await (await waitForState(page, "results", state)).innerText(), before);
  }
  await uploadFiles(page, writeSession("small.csv", "abab", 6));
  await page.getByText("too few windows for 10 shots in the trial split").waitFor();
  assert.notEqual(await (await waitForResults(page)).innerText(), before);
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("cancel keeps the finished points, and a new setting runs again", async (t) => {
  const page = await openPage(t, "?episodes=20000&shots=1,20");
  await uploadFiles(page, writeSession("long.csv", "abab", 30));
  await page.locator(".chart circle").first().waitFor();
  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByText("This run was stopped").waitFor();
  assert.equal(await page.getByTestId("results").getAttribute("data-state"), "stopped");
  assert.ok((await page.locator(".chart circle").count()) > 0);

  await page.getByText("Settings", { exact: true }).click();
  await page.locator("input[name=episodes]").fill("4");
  await page.keyboard.press("Enter");
  await waitForResults(page);
  assert.match(page.url(), /episodes=4/);
});

test("a single-trial class can be dropped, and the scale can be changed", async (t) => {
  const page = await openPage(t, "?episodes=5&shots=1");
  await uploadFiles(page, writeSession("lone.csv", "abcbaab", 12));
  assert.match(await (await waitForResults(page)).innerText(), /Telling these recordings apart/);
  await page.getByRole("button", { name: 'Leave out "c"' }).click();
  assert.match(await (await waitForResults(page)).innerText(), /Held-out trials/);
  await page.locator("select[name=scale]").selectOption("other");
  assert.doesNotMatch(await (await waitForResults(page)).innerText(), /ProtoNet/);
  await page.getByText(/Left out protonet.*the scale .*other.* cannot be converted/).waitFor();
});

test("a dropped model replaces the built-in one", async (t) => {
  const [file, model] = [writeSession("custom.csv", "abab", 12), join(tempDir, "custom.safetensors")];
  // An undertrained network's embeddings are so close that rounding changes some predictions.
  const trainFlags = "--method protonet --width 8 --train-episodes 100".split(" ");
  runCli("train", writeSession("source.csv", "cdcd", 12), ...trainFlags, "--out", model);
  const page = await openPage(t, "?episodes=20&shots=2&methods=protonet,protonet+evofa");
  await uploadFiles(page, [model, file]);
  await waitForResults(page);
  assert.match(await page.locator(".chart:not(.scalp)").innerText(), /trained on c \/ d/);
  await assertMatchesCli(
    page,
    file,
    "--model",
    model,
    "--episodes",
    "20",
    "--shots",
    "2",
    "--methods",
    "protonet,protonet+evofa",
  );
});

test("the result includes statistical details, and bands can be dropped", async (t) => {
  const page = await openPage(t, "?episodes=20&shots=1,5&methods=calibrated,nearest-mean,lda&target=60");
  const file = writeSession("review.csv", "abcbcacababc", 12);
  await uploadFiles(page, file);
  await waitForResults(page);
  const expected = runCli("evaluate", file, "--episodes", "20", "--shots", "1,5", "--target", "60", "--device", "cpu");
  assert.ok(expected.includes(await page.getByTestId("length").innerText()));
  for (const selector of ["caption", ".chart"])
    await page.locator(selector, { hasText: /Permutation\s+test\s+over\s+whole\s+trials/ }).waitFor();
  for (const text of ["108 windows of unlabelled calibration", "Macro F1, recall"])
    await page.getByText(text).waitFor();
  await page.locator("input[name=drop-bands]").fill("beta, gamma");
  await page.keyboard.press("Enter");
  await page.getByText("Left out as asked: beta and gamma.").waitFor();
  await waitForResults(page);
  const options = ["--episodes", "20", "--shots", "1,5", "--methods", "calibrated,nearest-mean,lda"];
  await assertMatchesCli(page, file, ...options, "--drop-bands", "beta,gamma");
});

test("several subjects are summarised", async (t) => {
  const page = await openPage(t, "?episodes=10&shots=5&methods=calibrated,nearest-mean");
  await uploadFiles(
    page,
    [1, 2, 3].map((subject) => writeSession(`sub-${subject}.csv`, "abbaab", 6 + subject)),
  );
  assert.match(await (await waitForResults(page)).innerText(), /over people and stimuli/);
  await page.getByLabel("Session", { exact: true }).selectOption("sub-2.csv");
  assert.match(await (await waitForResults(page)).innerText(), /over trials/);
});

test("predicted labels match the CLI's", async (t) => {
  const page = await openPage(t, "");
  const [calibration, recording] = [
    writeSession("first.csv", "abbaab", 10),
    writeSession("next.csv", "baab", 15, () => ""),
  ];
  await page.getByRole("button", { name: "Label a recording" }).click();
  await uploadFiles(page, calibration);
  await page.getByRole("heading", { name: "first.csv" }).waitFor();
  await uploadFiles(page, recording);
  await page.getByRole("heading", { name: "next.csv" }).waitFor();
  await page.locator("input[name=smooth]").fill("3");
  await page.keyboard.press("Enter");
  await page.locator('[data-testid="labels"][data-state="done"]').waitFor();
  const parseLabels = (csv) => csv.split("\n").map((line) => line.split(",").slice(0, 3));
  const expected = runCli("predict", recording, "--calibration", calibration, "--smooth", "3");
  assert.deepEqual(parseLabels(await downloadFile(page, "Labels (CSV)")), parseLabels(expected));
  assert.equal(await page.locator("input[type=file]").count(), 1);
});

test("a model is trained, stopped, resumed and downloaded, and gives the same results in the CLI", async (t) => {
  const page = await openPage(t, "?episodes=20&shots=1,5");
  await page.getByRole("button", { name: "Train a model" }).click();
  await uploadFiles(
    page,
    [1, 2, 3].map((subject) => writeSession(`sub-${subject}.csv`, "abbaab", 10 + subject)),
  );
  await page.getByLabel("Use of sub-2.csv").selectOption("skip");
  await page.locator("select[name=head]").selectOption("matchingnet");
  await fillFields(page, { "train-episodes": 400, width: 8 });
  const locateTraining = (state) => page.locator(`[data-testid="training"][data-state="${state}"]`);
  await accelerateWorkerClock(page);
  const release = await holdMessagesAfter(page, "Steps");
  await page.getByRole("button", { name: "Train", exact: true }).click();
  await page.getByText(/Episode \d+ of 400\. About/).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await release();
  await locateTraining("stopped").waitFor();
  await page.getByRole("button", { name: "Resume" }).click();
  await locateTraining("done").waitFor({ timeout: 120_000 });
  assert.match(await locateTraining("done").innerText(), /Episode 400 of 400. Best on validation.*holds embeddings/s);
  await page.screenshot({ path: "test-results/training.png", fullPage: true });

  const [model, file] = [join(tempDir, "trained.safetensors"), writeSession("new.csv", "abab", 12)];
  writeFileSync(model, await downloadFile(page, "Download the model", null));
  assert.match(readFileSync(model, "latin1"), /training_people\\":1,\\"validation_people\\":1/);
  await page.getByRole("button", { name: "Use this model" }).click();
  await uploadFiles(page, file);
  assert.match(await (await waitForResults(page)).innerText(), /MatchingNet \+ EvoFA/);
  await assertMatchesCli(page, file, "--model", model, "--episodes", "20", "--shots", "1,5");
});

test("the built-in encoder is fine-tuned, and gives the same results in the CLI", async (t) => {
  const query = { episodes: "20", shots: "5", methods: "calibrated,protonet+evofa,relationnet+evofa-u" };
  const page = await openPage(t, `?${new URLSearchParams(query)}`);
  await page.getByRole("button", { name: "Train a model" }).click();
  await uploadFiles(page, [writeSession("sub-1.csv", "abbaab", 11), writeSession("sub-2.csv", "cdcddc", 12)]);
  await page.getByText("The sessions' classes differ").waitFor();
  await page.locator("select[name=backbone]").selectOption("pretrained");
  await page.getByText("The sessions' classes differ").waitFor({ state: "hidden" });
  assert.equal(await page.getByLabel("Width").count(), 0);
  await fillFields(page, { "train-episodes": 20 });
  await page.getByRole("button", { name: "Train", exact: true }).click();
  await page.locator('[data-testid="training"][data-state="done"]').waitFor({ timeout: 120_000 });
  await page.screenshot({ path: "test-results/fine-tuning.png", fullPage: true });

  const [model, file] = [join(tempDir, "tuned.safetensors"), writeSession("new.csv", "abab", 13)];
  writeFileSync(model, await downloadFile(page, "Download the model", null));
  await page.getByRole("button", { name: "Use this model" }).click();
  await uploadFiles(page, file);
  assert.match(await (await waitForResults(page)).innerText(), /RelationNet \+ EvoFA-U/);
  assert.match(await page.locator(".chart:not(.scalp)").innerText(), /trained on a \/ b, after workload/);
  await assertMatchesCli(
    page,
    file,
    "--model",
    model,
    ...Object.entries(query).flatMap(([name, value]) => [`--${name}`, value]),
  );
});

test("a study of a dropped directory accepts a corrected subject and keeps finished units", async (t) => {
  const page = await openPage(t, "?episodes=10&shots=1,5&train-episodes=20&width=8");
  mkdirSync(join(tempDir, "study"));
  for (const [index, name] of ["sub-1", "sub-2", "third"].entries())
    writeSession(`study/${name}.csv`, "abbaabab", 8 + index);
  await page.getByRole("button", { name: "Run a study" }).click();
  await dropPaths(page, [join(tempDir, "study")]);
  await page.getByLabel("Subject of study/third.csv").fill("3");
  await page.keyboard.press("Enter");

  await holdStudyAfterFirstUnit(page);
  await page.locator("select[name=protocol]").selectOption("intra");
  await page.getByRole("button", { name: "Run the study" }).click();
  await page.getByRole("alert").filter({ hasText: "needs three sessions of a person" }).waitFor();
  await page.locator("select[name=protocol]").selectOption("inter");
  await page.getByRole("button", { name: "Run the study" }).click();
  await page.getByText("1 finished unit kept").waitFor({ timeout: 120_000 });
  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByRole("button", { name: "Run the study" }).click();
  await page.locator('[data-testid="study"][data-state="done"]').waitFor({ timeout: 120_000 });
  await page.getByText("3 finished units kept").waitFor();
  assert.equal(await page.locator(".figure").count(), 4);

  const [{ people: subjects, summary }] = JSON.parse(await downloadFile(page, "report.json")).groups;
  assert.deepEqual(
    subjects.map(({ name }) => name),
    ["1", "2", "3"],
  );
  const options =
    "--protocol inter --episodes 10 --shots 1,5 --train-episodes 20 --width 8 --person name --device cpu --json".split(
      " ",
    );
  const expected = JSON.parse(runCli("study", join(tempDir, "study"), "--out", join(tempDir, "studied"), ...options));
  for (const [i, { method, accuracy }] of expected.groups[0].summary.results.entries()) {
    const actual = summary.results[i];
    assert.equal(actual.method, method);
    // Episodic training amplifies rounding, so those networks are compared from one model file, in the test above.
    const isEpisodic = /^(proto|matching|relation)net/.test(method);
    assert.ok(
      isEpisodic || Math.abs(actual.accuracy - accuracy) <= 0.005,
      `${method}: ${actual.accuracy}, ${accuracy}`,
    );
  }
});

test("a study prompts for the subject when paths are ambiguous", async (t) => {
  const page = await openPage(t, "?methods=nearest-mean,lda,calibrated&episodes=4&shots=1");
  await page.getByRole("button", { name: "Run a study" }).click();
  const files = [1, 2, 3].flatMap((subject) =>
    [1, 2].map((day) => writeSession(`S${day}_P${subject}.csv`, "abab", 2 * subject + day + 5)),
  );
  await uploadFiles(page, files);
  const question = page.getByTestId("question");
  await question.getByText("word-2 is P1, P2, P3").waitFor();
  await page.screenshot({ path: "test-results/whose.png" });
  await question.getByRole("button", { name: "word-2" }).click();
  await page.getByRole("row", { name: "S2_P3.csv" }).getByText("subject P3, session 2").waitFor();
  assert.equal(await page.getByLabel("Subject of S2_P3.csv").inputValue(), "P3");
  assert.equal(await page.getByRole("region", { name: "Study" }).getByRole("checkbox", { checked: true }).count(), 2);

  await page.getByRole("button", { name: "Measure accuracy" }).click();
  await page.getByRole("heading", { name: "Mean of 3 people" }).waitFor();
  await fillFields(page, { person: "" });
  await question.getByRole("button", { name: "word-2" }).click();
  await waitForState(page, "results", "done");
  await page.getByRole("heading", { name: "Mean of 3 people" }).waitFor();
  await fillFields(page, { person: "word-1" });
  await page.getByRole("heading", { name: "Mean of 2 people" }).waitFor();
});
