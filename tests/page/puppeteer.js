// Drives Firefox and Chromium alike. Playwright supports only its own build of Firefox, so these tests use Puppeteer.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import puppeteer from "puppeteer-core";
import { runCli, serveStatic } from "./browser.js";
import { findRelease } from "./releases.js";

export const BROWSER_NAMES = ["Chromium", "Firefox"];
/** Both browsers resolve this name to loopback, and treat it as an insecure context. */
export const INSECURE_HOST = "evofa.test";
export const FAST_QUERY = "?episodes=6&shots=1&train-episodes=5&width=4";
export const SUBJECT_PATHS = [1, 2, 3].map((subject) => resolve(`tests/fixtures/stored/data/sub-${subject}.csv`));
const TIMEOUT_MS = 120_000;

const tempRoot = mkdtempSync(join(tmpdir(), "evofa-"));
process.on("exit", () => rmSync(tempRoot, { recursive: true }));
export const createTempDirectory = () => mkdtempSync(join(tempRoot, "test-"));

/** Writes the tutorial's recording and returns its path. */
export function writeRecording() {
  const path = join(createTempDirectory(), "recording.edf");
  execFileSync("python3", ["scripts/simulate_recording.py", path]);
  return path;
}

function locateCommand(...names) {
  const script = names.map((name) => `command -v ${name}`).join(" || ");
  return execFileSync("sh", ["-c", script], { encoding: "utf8" }).trim();
}

const getFirefoxOptions = (blocksSiteData, downloadDirectory) => ({
  browser: "firefox",
  executablePath: process.env.FIREFOX ?? locateCommand("firefox", "firefox-esr"),
  extraPrefsFirefox: {
    "browser.download.folderList": 2,
    "browser.download.dir": downloadDirectory,
    // The HTTP cache would hide a request that bypasses the service worker.
    "browser.cache.disk.enable": false,
    "browser.cache.memory.enable": false,
    // With the default debugger, which WebDriver BiDi listens to, `new Worker` in a worker deadlocks at random.
    "dom.worker.remoteDebugger.enabled": true,
    "network.dns.localDomains": INSECURE_HOST,
    ...(blocksSiteData && { "network.cookie.cookieBehavior": 2 }),
  },
});

function prepareChromiumOptions(blocksSiteData, downloadPath) {
  const userDataDir = createTempDirectory();
  const preferences = blocksSiteData ? { profile: { default_content_setting_values: { cookies: 2 } } } : {};
  mkdirSync(join(userDataDir, "Default"));
  writeFileSync(join(userDataDir, "Default/Preferences"), JSON.stringify(preferences));
  const args = ["--disable-quic", "--disable-gpu", "--disable-component-update"];
  args.push(`--host-resolver-rules=MAP ${INSECURE_HOST} 127.0.0.1`);
  if (process.getuid?.() === 0) args.push("--no-sandbox");
  const executablePath = process.env.CHROMIUM ?? locateCommand("chromium", "chromium-browser", "google-chrome");
  return { executablePath, userDataDir, args, downloadBehavior: { policy: "allow", downloadPath } };
}

/**
 * Launches a browser with a new profile, and returns `openTab`.
 * The test fails on any error in a tab, unless it matches the last tab's `expectedError`.
 */
export async function launchForTest(t, browserName, { blocksSiteData = false } = {}) {
  const [downloadDirectory, errors] = [createTempDirectory(), []];
  const browser = await puppeteer.launch({
    ...(browserName === "Firefox" ? getFirefoxOptions : prepareChromiumOptions)(blocksSiteData, downloadDirectory),
    defaultViewport: { width: 1320, height: 900 },
    timeout: TIMEOUT_MS,
  });
  let page;
  t.after(async () => {
    mkdirSync("test-results", { recursive: true });
    const path = `test-results/${t.name.replaceAll(/\W+/g, "-")}.png`;
    try {
      if (page && !page.isClosed()) await page.screenshot({ path, fullPage: true });
    } finally {
      await browser.close();
    }
    assert.deepEqual(
      errors.filter((error) => !page.expectedError?.test(error)),
      [],
    );
  });
  return async function openTab(url, initScript = () => {}) {
    page = Object.assign(await browser.newPage(), { downloadDirectory });
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.on("dialog", (dialog) => dialog.accept());
    await page.evaluateOnNewDocument(initScript);
    await page.goto(url);
    return page;
  };
}

/** Serves a copy of the site under a sub-path of a static file server. */
export async function hostSiteCopy(t) {
  const root = createTempDirectory();
  const directory = join(root, "evofa");
  cpSync("dist", directory, { recursive: true });
  const { url, stop } = await serveStatic(root);
  t.after(stop);
  return { directory, url: `${url}evofa/`, stop, findRelease: () => findRelease(directory) };
}

/** Polls `getValue` until it returns a truthy value, and returns that value. */
export async function waitUntil(getValue, description) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(100)) {
    const value = await getValue();
    if (value) return value;
  }
  throw new Error(`timeout after ${TIMEOUT_MS} ms waiting for ${description}`);
}

/** Waits for the element with `testId` to have `state`, and returns its text. Throws if the page shows an error. */
export async function waitForState(page, testId, state = "done") {
  const selector = `[data-testid="${testId}"][data-state="${state}"]`;
  const element = await page.waitForSelector(`${selector}, [role=alert]:not(:empty)`);
  const [isMatch, text] = await element.evaluate(
    (node, selector) => [node.matches(selector), node.textContent],
    selector,
  );
  assert.ok(isMatch, text);
  return text;
}

export const waitForAlert = async (page) =>
  (await page.waitForSelector("[role=alert]:not(:empty)")).evaluate(({ textContent }) => textContent);

export const uploadFiles = async (page, ...paths) =>
  (await page.waitForSelector("input[type=file]")).uploadFile(...paths);

/** Clicks the visible button or link with the text or label `name`, after expanding any `details` around it. */
export async function clickControl(page, name) {
  // One task finds and clicks the control, because deferred rendering can move a neighbour under a pointer.
  const tryClick = (name) => {
    const control = [...document.querySelectorAll("button:enabled, a")].find((candidate) => {
      if (![candidate.textContent.trim(), candidate.ariaLabel].includes(name)) return false;
      candidate.closest("details")?.setAttribute("open", "");
      return candidate.checkVisibility();
    });
    control?.click();
    return control !== undefined;
  };
  await waitUntil(() => page.evaluate(tryClick, name), `a control named "${name}"`);
}

/** Downloads the report on screen, and returns it parsed. */
export async function downloadReport(page) {
  const listFiles = () => readdirSync(page.downloadDirectory).map((name) => join(page.downloadDirectory, name));
  await clickControl(page, "Report (JSON)");
  // An unfinished download has a temporary extension, beside an empty file in Firefox.
  const text = await waitUntil(() => {
    const paths = listFiles();
    return paths.length === 1 && paths[0].endsWith(".json") && readFileSync(paths[0], "utf8");
  }, "one finished download");
  rmSync(listFiles()[0]);
  return JSON.parse(text);
}

/** Asserts that `report` has the CLI's accuracies for `path`, with 6 episodes and 1 shot. */
export function assertMatchesCli(report, path) {
  const cliReport = JSON.parse(runCli("evaluate", path, "--episodes=6", "--shots=1", "--device=cpu", "--json"));
  const [actual, expected] = [report, cliReport].map(({ sessions }) => sessions[0].results);
  const getKey = ({ method, split, shots }) => `${method} ${split} ${shots}`;
  assert.deepEqual(actual.map(getKey), expected.map(getKey));
  for (const [index, { accuracy }] of expected.entries()) {
    const difference = actual[index].accuracy - accuracy;
    assert.ok(Math.abs(difference) <= 0.005, `${getKey(expected[index])} differs by ${difference}`);
  }
}

/** Evaluates `path` on a page opened with `FAST_QUERY`, checks the report and returns the table's text. */
export async function evaluateFile(page, path = SUBJECT_PATHS[0]) {
  await uploadFiles(page, path);
  const tableText = await waitForState(page, "results");
  assertMatchesCli(await downloadReport(page), path);
  return tableText;
}

/** Evaluates, labels, trains and runs a study on a page opened with `FAST_QUERY`. */
export async function runAllJobs(page) {
  await evaluateFile(page);
  await clickControl(page, "Label a recording");
  await uploadFiles(page, SUBJECT_PATHS[1]);
  await waitForState(page, "labels");
  for (const [tab, button, testId] of [
    ["Train a model", "Train", "training"],
    ["Run a study", "Run the study", "study"],
  ]) {
    await clickControl(page, tab);
    await uploadFiles(page, ...SUBJECT_PATHS);
    await clickControl(page, button);
    await waitForState(page, testId);
  }
}
