// Shared setup for the page tests: a server, two browsers and simulated files.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before } from "node:test";
import { DATA_DIR, launchBrowser, runCli, serveSite } from "./browser.js";

export const tempDir = mkdtempSync(join(tmpdir(), "evofa-"));
export const needsData = { skip: !DATA_DIR && "needs EVOFA_DATA" };
export let site, cpuBrowser, gpuBrowser;

before(async () => {
  mkdirSync("test-results", { recursive: true });
  [site, cpuBrowser, gpuBrowser] = await Promise.all([
    serveSite(),
    launchBrowser({ webgpu: false }),
    launchBrowser({ webgpu: true }),
  ]);
});

after(async () => {
  await Promise.all([cpuBrowser.close(), gpuBrowser.close()]);
  site.stop();
  rmSync(tempDir, { recursive: true });
});

export async function openPage(t, query, browser = cpuBrowser, initScript = () => {}, url = site.url) {
  const page = await browser.newPage({ viewport: { width: 1320, height: 900 } });
  const errors = [];
  Object.assign(page, { errors, fetchedPaths: [] });
  page.on(
    "request",
    (request) => request.url().startsWith(url) && page.fetchedPaths.push(new URL(request.url()).pathname.slice(1)),
  );
  await page.addInitScript(initScript);
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on(
    "request",
    (request) => request.url().replace("blob:", "").startsWith(new URL(url).origin) || errors.push(request.url()),
  );
  t.after(async () => {
    await page.screenshot({ path: `test-results/${t.name.replaceAll(/\W+/g, "-")}.png`, fullPage: true });
    await page.close();
    assert.deepEqual(
      errors.filter((error) => !page.expectedError?.test(error)),
      [],
    );
  });
  await page.goto(url + query);
  return page;
}

export const listLoadedEngines = (page) => [
  ...new Set(page.fetchedPaths.flatMap((name) => /engine-(\w+)_bg/.exec(name)?.[1] ?? [])),
];

/** Returns a seeded generator of numbers in (0, 1). */
export function createRandom(seed) {
  let state = seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

/** Writes a simulated CSV session with one trial per letter of `order`, and returns its path. */
export function writeSession(name, order, windowsPerTrial, mapLabel = (label) => label) {
  const channels = "Fp1 Fp2 F3 F4 F7 F8 T7 T8 C3 C4 P7 P8 P3 P4 O1 O2 Fz Cz Pz".split(" ");
  const columns = channels.flatMap((c) => ["delta", "theta", "alpha", "beta", "gamma"].map((band) => `${c}_${band}`));
  const nextRandom = createRandom(1);
  const makeRow = (label, trial) => [
    mapLabel(label),
    trial,
    ...columns.map((_, i) => 2 + nextRandom() + 0.07 * Math.sin(i * label.charCodeAt(0))),
  ];
  const rows = [...order].flatMap((label, trial) =>
    Array.from({ length: windowsPerTrial }, () => makeRow(label, trial)),
  );
  writeFileSync(join(tempDir, name), [["label", "trial", ...columns], ...rows].join("\n"));
  return join(tempDir, name);
}

/** Writes one session for each of `names`, each with different data, and returns their paths. */
export const writeSessions = (names, order = "abbaab") =>
  names.map((name, index) => writeSession(`${name}.csv`, order, 7 + index));

/** Writes `content` to the file `name` in `tempDir`, and returns its path. */
export function writeTempFile(name, content) {
  writeFileSync(join(tempDir, name), content);
  return join(tempDir, name);
}

const RECORDING_CHANNELS = ["Fp1", "Fp2", "C3", "C4", "O1", "O2"];

/** Simulates rows of samples in µV, with one second per letter of `classes`. Every seventh second has a spike. */
function simulateSamples(classes, sampleRate, seed) {
  const nextRandom = createRandom(seed);
  return Array.from({ length: classes.length * sampleRate }, (_, index) => {
    const seconds = index / sampleRate;
    const alpha = (classes[Math.floor(seconds)] === "a" ? 3 : 1) * Math.sin(2 * Math.PI * 10 * seconds);
    const artifacts = 5 * Math.sin(2 * Math.PI * 50 * seconds) + (seconds % 7 === 3.5 ? 400 : 0);
    return RECORDING_CHANNELS.map(() => Math.round(alpha + artifacts + 60 * (nextRandom() - 0.5)));
  });
}

/** Writes a raw CSV recording with one 6 s trial per letter of `order`. Unless `isAnnotated`, it has only samples. */
export function writeRecording(name, order, sampleRate, isAnnotated) {
  const classes = [...order].flatMap((label) => Array(6).fill(label));
  const rows = simulateSamples(classes, sampleRate, sampleRate).map((row, index) =>
    isAnnotated ? [...row, index / sampleRate, classes[Math.floor(index / sampleRate)]] : row,
  );
  return writeTempFile(name, [[...RECORDING_CHANNELS, ...(isAnnotated ? ["time", "label"] : [])], ...rows].join("\n"));
}

/** Writes a 30 s EDF recording at 128 Hz without events, whose signal is that of the class `label`. */
export function writeEdf(name, label, seed) {
  const [seconds, sampleRate, channelCount] = [30, 128, RECORDING_CHANNELS.length];
  const padField = (value, width) => String(value).padEnd(width);
  const repeatField = (value, width) => padField(value, width).repeat(channelCount);
  const header = [
    `${padField(0, 168)}01.01.2400.00.00`,
    padField(256 * (channelCount + 1), 52),
    ...[seconds, 1].map((value) => padField(value, 8)),
    padField(channelCount, 4),
    ...RECORDING_CHANNELS.map((channel) => padField(channel, 16)),
    repeatField("", 80),
    ...["uV", -32768, 32767, -32768, 32767].map((value) => repeatField(value, 8)),
    repeatField("", 80),
    repeatField(sampleRate, 8),
    repeatField("", 32),
  ];
  const samples = simulateSamples(label.repeat(seconds), sampleRate, seed);
  const records = Array.from({ length: seconds }, (_, second) => {
    const rows = samples.slice(second * sampleRate, (second + 1) * sampleRate);
    return RECORDING_CHANNELS.flatMap((_, channel) => rows.map((row) => row[channel]));
  });
  return writeTempFile(
    name,
    Buffer.concat([Buffer.from(header.join("")), Buffer.from(Int16Array.from(records.flat()).buffer)]),
  );
}

/** Writes the sessions at `paths` to one file with a `session` column, and returns its path. */
export function joinSessions(name, paths) {
  const tables = paths.map((path) => readFileSync(path, "utf8").split("\n"));
  const rows = tables.flatMap((lines, index) => lines.slice(1).map((line) => `${index + 1},${line}`));
  return writeTempFile(name, [`session,${tables[0][0]}`, ...rows].join("\n"));
}

export const uploadFiles = (page, files) => page.locator("input[type=file]").setInputFiles(files);

/** Drops files or directories through native drag events. */
export async function dropPaths(page, paths) {
  await page.getByRole("button", { name: "Choose a folder" }).waitFor();
  const devtools = await page.context().newCDPSession(page);
  const data = { items: [], files: paths, dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"])
    await devtools.send("Input.dispatchDragEvent", { type, x: 600, y: 400, data });
}

export async function fillFields(page, fields) {
  for (const [name, value] of Object.entries(fields)) {
    await page.locator(`input[name=${name}]`).fill(String(value));
    await page.keyboard.press("Enter");
  }
}

/** Replaces the text of `input` one key at a time, and commits it with `lastKey`. */
export async function typeText(input, text, lastKey = "Enter") {
  const { keyboard } = input.page();
  await input.click();
  await keyboard.press("ControlOrMeta+A");
  await (text === "" ? keyboard.press("Backspace") : keyboard.type(text));
  await keyboard.press(lastKey);
}

export const locateField = (page, name) => page.locator(`.field [name=${name}]`);

/** Locates the manifest's control in `column` of the row `path`. */
export const locateCell = (page, column, path) => page.getByLabel(`${column} of ${path}`, { exact: true });

/** Expands the section whose summary matches `summary`, unless it is already open. */
export async function expandSection(page, summary) {
  const locator = page.locator("summary", { hasText: summary });
  await locator.waitFor();
  if (!(await locator.evaluate(({ parentElement }) => parentElement.open))) await locator.click();
}

/** Waits for the `data-state` of the result `testId`, and returns its locator. */
export async function waitForState(page, testId, state) {
  const result = page.locator(`[data-testid="${testId}"][data-state="${state}"]`);
  await result.waitFor({ timeout: 120_000 });
  return result;
}

/** Accepts or dismisses the dialog that `openDialog` causes, and returns it. */
export async function answerDialog(page, isAccepted, openDialog) {
  const answer = async (dialog) => {
    await (isAccepted ? dialog.accept() : dialog.dismiss());
    return dialog;
  };
  return (await Promise.all([page.waitForEvent("dialog").then(answer), openDialog()]))[0];
}

/** Converts a URL's query string to the CLI's flags. */
export const convertToFlags = (query) => [...new URLSearchParams(query)].map(([name, value]) => `--${name}=${value}`);

export async function downloadFile(page, link, encoding = "utf8") {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: link, exact: true }).click(),
  ]);
  return readFileSync(await download.path(), encoding);
}

export async function assertMatchesCli(page, ...options) {
  const listResults = (json) => {
    const { sessions, summary } = JSON.parse(json);
    return [...sessions, summary].flatMap((findings) => findings?.results ?? []);
  };
  const actual = listResults(await downloadFile(page, "Report (JSON)"));
  const expected = listResults(runCli("evaluate", ...options, "--device", "cpu", "--json"));
  const getKeys = (results) => results.map(({ method, split, shots }) => [method, split, shots]);
  assert.deepEqual(getKeys(actual), getKeys(expected));
  for (const [i, { accuracy }] of actual.entries()) {
    assert.ok(
      Math.abs(accuracy - expected[i].accuracy) <= 0.005,
      `${getKeys(actual)[i]}: ${accuracy}, ${expected[i].accuracy}`,
    );
  }
  return expected;
}

/** Asserts that the labels and probabilities on the page are those of `evofa predict` with `options`. */
export async function assertLabelsMatchCli(page, ...options) {
  await waitForState(page, "labels", "done");
  const texts = [await downloadFile(page, "Labels (JSON)"), runCli("predict", ...options, "--json")];
  const [actual, expected] = texts.map((text) => JSON.parse(text).windows.flatMap((window) => window.probabilities));
  assert.equal(actual.length, expected.length);
  for (const [index, value] of actual.entries())
    assert.ok(Math.abs(value - expected[index]) < 1e-3, `probability ${index}: ${value}, expected ${expected[index]}`);
}

export const clickButton = (page, name) => page.getByRole("button", { name, exact: true }).click();

export const getFixturePath = (name) => join("tests/fixtures/stored", name);
