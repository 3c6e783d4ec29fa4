// Service worker installation and updates, network requests and saved work.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { runCli, serveStatic, waitForResults } from "./browser.js";
import { holdStudyAfterFirstUnit } from "./pacing.js";
import { findRelease, prepareRelease } from "./releases.js";
import {
  answerDialog,
  clickButton,
  cpuBrowser,
  downloadFile,
  getFixturePath,
  gpuBrowser,
  openPage,
  site,
  tempDir,
  uploadFiles,
  writeSession,
} from "./support.js";

const FAST_QUERY = "?episodes=6&shots=1&train-episodes=5&width=4";
const writeSubjects = () => [1, 2, 3].map((subject) => writeSession(`sub-${subject}.csv`, "abbaab", 6 + subject));
const waitForOfflineState = (page, state) => page.locator(`[data-testid="offline"][data-state="${state}"]`).waitFor();

/** Serves a copy of the site under a sub-path of a static file server. */
async function hostSiteCopy(t, name) {
  const directory = join(tempDir, name, "lab", "evofa");
  cpSync("dist", directory, { recursive: true });
  const host = await serveStatic(join(tempDir, name));
  t.after(host.stop);
  return { directory, url: `${host.url}lab/evofa/`, stop: host.stop };
}

async function runAllJobs(page) {
  await uploadFiles(page, "tests/fixtures/parsers/plain.h5");
  await waitForResults(page);
  await uploadFiles(page, writeSubjects());
  await page.getByText("Settings", { exact: true }).click();
  await page.getByLabel("RelationNet", { exact: true }).check();
  await (await waitForResults(page)).getByText("RelationNet").first().waitFor();
  for (const link of ["Figure (PNG)", "Report (HTML)"]) assert.ok((await downloadFile(page, link)).length > 1000);
  await clickButton(page, "Label a recording");
  await clickButton(page, "Calibrate on another session");
  await uploadFiles(page, writeSubjects()[0]);
  await page.locator('[data-testid="labels"][data-state="done"]').waitFor();
  await clickButton(page, "Train a model");
  await uploadFiles(page, writeSubjects());
  await clickButton(page, "Train");
  await page.locator('[data-testid="training"][data-state="done"]').waitFor();
  await clickButton(page, "Run a study");
  await clickButton(page, "Run the study");
  await page.locator('[data-testid="study"][data-state="done"]').waitFor({ timeout: 120_000 });
}

test("after one visit under a sub-path, every job works offline, also after a reload", async (t) => {
  const { url, stop } = await hostSiteCopy(t, "gone");
  const page = await openPage(t, FAST_QUERY, cpuBrowser, undefined, url);
  await waitForOfflineState(page, "ready");
  const devtools = await page.context().newCDPSession(page);
  const { installabilityErrors } = await devtools.send("Page.getInstallabilityErrors");
  assert.deepEqual(
    installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito"),
    [],
  );
  // Another app on the same host may clear every cache.
  await page.evaluate(async () => Promise.all((await caches.keys()).map((name) => caches.delete(name))));
  await page.reload();
  await waitForOfflineState(page, "ready");
  await stop();
  await uploadFiles(page, "tests/fixtures/parsers/book.xlsx");
  await waitForResults(page);
  await page.reload();
  await runAllJobs(page);
  await waitForOfflineState(page, "ready");
});

test("a browser that uses WebGPU caches that engine too", async (t) => {
  const { url, stop } = await hostSiteCopy(t, "gpu");
  const page = await openPage(
    t,
    "?device=gpu&episodes=2&shots=1&methods=protonet&permutations=0",
    gpuBrowser,
    undefined,
    url,
  );
  await waitForOfflineState(page, "ready");
  await stop();
  await page.reload();
  await uploadFiles(page, writeSubjects()[0]);
  assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "webgpu");
});

test("an update is atomic, and activates only after the tab closes", async (t) => {
  const { directory, url } = await hostSiteCopy(t, "updated");
  const [context, oldRelease, buildDir] = [
    await cpuBrowser.newContext(),
    findRelease(directory),
    join(tempDir, "built"),
  ];
  t.after(() => context.close());
  mkdirSync(buildDir);
  const publishRelease = prepareRelease(directory, buildDir);
  const openTab = async () => {
    const [page, requested] = [await context.newPage(), new Set()];
    page.on("request", (request) => requested.add(/release-\w+/.exec(request.url())?.[0] ?? []));
    await page.goto(`${url}?episodes=2000&shots=1,20`);
    return { page, listReleases: () => [...requested].flat() };
  };
  /** Returns the new service worker's state after installation. */
  const updateServiceWorker = async () => {
    const { installing } = await (await navigator.serviceWorker.ready).update();
    await new Promise((resolve) => installing.addEventListener("statechange", resolve));
    return installing.state;
  };

  const { page, listReleases } = await openTab();
  await waitForOfflineState(page, "ready");
  await uploadFiles(page, writeSession("long.csv", "abab", 30));
  await page.locator(".chart circle").first().waitFor();
  // The server's modification times have a resolution of one second.
  await page.waitForTimeout(1000);
  publishRelease();
  truncateSync(join(directory, findRelease(directory), "engine-cpu_bg.wasm"), 1000);
  assert.equal(await page.evaluate(updateServiceWorker), "redundant");
  await page.waitForTimeout(1000);
  publishRelease();
  assert.equal(await page.evaluate(updateServiceWorker), "installed");
  await waitForOfflineState(page, "update");
  await waitForResults(page);
  // The host no longer has this release's files.
  await uploadFiles(page, "tests/fixtures/parsers/book.xlsx");
  await page.getByTestId("read").getByText("book.xlsx").waitFor();
  await page.reload();
  await waitForOfflineState(page, "update");
  assert.deepEqual(listReleases(), [oldRelease]);

  const waiting = context.serviceWorkers().at(-1);
  await page.close();
  await waiting.evaluate(async () => {
    while (self.serviceWorker.state !== "activated") await new Promise((resolve) => setTimeout(resolve, 50));
  });
  const next = await openTab();
  await waitForOfflineState(next.page, "ready");
  assert.deepEqual(next.listReleases(), [findRelease(directory)]);
  assert.equal((await next.page.evaluate(() => caches.keys())).length, 1);
});

test("the page and its workers request and store only the site's files", async (t) => {
  const [context, requests] = [await cpuBrowser.newContext(), []];
  t.after(() => context.close());
  context.on("request", (request) => requests.push(request));
  const page = await context.newPage();
  await page.goto(site.url + FAST_QUERY);
  await runAllJobs(page);
  await waitForOfflineState(page, "ready");

  const allowedUrls = ["", FAST_QUERY, ...readdirSync("dist", { recursive: true })].map((path) => site.url + path);
  const sent = requests.filter((request) => !request.url().startsWith("blob:"));
  assert.deepEqual(
    sent
      .filter((request) => request.method() !== "GET" || !allowedUrls.includes(request.url()))
      .map((request) => request.url()),
    [],
  );
  // Only workers fetch an engine, so this shows that worker and service worker requests were recorded.
  for (const byServiceWorker of [false, true])
    assert.ok(
      sent.some(
        (request) => request.url().endsWith("engine-cpu_bg.wasm") && !!request.serviceWorker() === byServiceWorker,
      ),
    );
  assert.ok(!sent.some((request) => request.url().includes("webgpu")));
  const storage = await page.evaluate(async () => ({
    sizes: [localStorage.length, sessionStorage.length, document.cookie.length, (await indexedDB.databases()).length],
    cached: (await (await caches.open((await caches.keys())[0])).keys()).map(({ url }) => url),
  }));
  assert.deepEqual(storage.sizes, [0, 0, 0, 0]);
  assert.ok(storage.cached.every((url) => allowedUrls.includes(url)));
});

test("neither the page nor any worker can reach a second server", async (t) => {
  const received = [];
  const otherServer = createServer((request, response) => {
    received.push(request.url);
    response.writeHead(200, { "Access-Control-Allow-Origin": "*" }).end();
  });
  await once(otherServer.listen(0, "127.0.0.1"), "listening");
  t.after(() => otherServer.close());
  const url = `http://127.0.0.1:${otherServer.address().port}/`;
  const fetchStatus = (url) => fetch(url).then(({ status }) => status, String);

  const page = await openPage(t, FAST_QUERY);
  page.expectedError = /Content Security Policy|Refused to connect|127\.0\.0\.1/;
  await waitForOfflineState(page, "ready");
  assert.ok(page.workers().length >= 2);
  for (const sender of [page, ...page.workers()])
    assert.match(await sender.evaluate(fetchStatus, url), /Failed to fetch/);
  assert.deepEqual(received, []);

  // Control: a page without the content security policy can connect.
  const control = await cpuBrowser.newPage();
  await control.goto(`${site.url}icon.svg`);
  assert.equal(await control.evaluate(fetchStatus, `${url}control`), 200);
  await control.close();
});

test("saved models, reports and unfinished studies survive a reload, and one button deletes them", async (t) => {
  const page = await openPage(t, "?episodes=6&shots=1&train-episodes=30&width=4");
  const [saved, files] = [page.getByTestId("saved"), writeSubjects()];
  const openSaved = async (title) => {
    await page.reload();
    await saved.getByText("Saved in this browser (3)").click();
    await saved.getByRole("button", { name: `Open ${title}` }).click();
  };
  await uploadFiles(page, files[0]);
  const resultsText = await (await waitForResults(page)).innerText();
  await clickButton(page, "Save in this browser");
  await clickButton(page, "Train a model");
  await uploadFiles(page, files);
  await clickButton(page, "Train");
  await clickButton(page, "Save in this browser");
  await clickButton(page, "Run a study");
  await page.getByLabel("Subject of sub-3.csv").fill("Ann");
  await page.keyboard.press("Enter");
  await clickButton(page, "Save its progress");
  await holdStudyAfterFirstUnit(page);
  await clickButton(page, "Run the study");
  await saved.getByLabel(/^Name of .* 1 unit done/).waitFor({ state: "attached", timeout: 120_000 });

  // Saving the same study from a tab that has none of its units loses none.
  await page.reload();
  await clickButton(page, "Run a study");
  await uploadFiles(page, files);
  await page.getByLabel("Subject of sub-3.csv").fill("Ann");
  await page.keyboard.press("Enter");
  await clickButton(page, "Save its progress");
  await page.getByText("1 finished unit kept").waitFor();

  await openSaved("Study");
  await uploadFiles(page, files);
  assert.equal(await page.getByLabel("Subject of sub-3.csv").inputValue(), "Ann");
  await page.getByText("1 finished unit kept").waitFor();
  await clickButton(page, "Run the study");
  await page.locator('[data-testid="study"][data-state="done"]').waitFor({ timeout: 120_000 });
  await saved.getByLabel(/^Name of .* 3 units done/).waitFor();

  await openSaved("Report");
  assert.equal(await (await waitForResults(page)).innerText(), resultsText);
  await openSaved("Model");
  await page.getByText("Use the built-in model").waitFor();
  await uploadFiles(page, files[0]);
  await waitForResults(page);
  await page.getByText("this session included").first().waitFor();

  await answerDialog(page, true, () => clickButton(page, "Delete all saved work"));
  await saved.getByText("Saved in this browser (0)").waitFor();
  const countSavedFiles = () =>
    new Promise((resolve) => {
      indexedDB.open("evofa").onsuccess = ({ target: { result } }) => {
        result.transaction("contents").objectStore("contents").count().onsuccess = ({ target }) =>
          resolve(target.result);
      };
    });
  assert.equal(await page.evaluate(countSavedFiles), 0);
});

test("work saved by release 0.2.0 opens", async (t) => {
  const page = await openPage(t, "");
  const seedDatabase = (text) =>
    new Promise((resolve) => {
      const request = indexedDB.open("evofa", 1);
      request.onupgradeneeded = () => {
        const item = { key: "k", title: "Study: old", name: "study.json", saved: 0 };
        request.result.createObjectStore("items").put(item, "k");
        request.result.createObjectStore("contents").put(new TextEncoder().encode(text), "k");
      };
      request.onsuccess = () => resolve(request.result.close());
    });
  await page.evaluate(seedDatabase, readFileSync(getFixturePath("0.2.0/unfinished-study.json"), "utf8"));
  await page.reload();
  await page.getByText("Saved in this browser (1)").click();
  await clickButton(page, "Open Study: old");
  await page.getByText("A saved study is open").waitFor();
  await uploadFiles(
    page,
    [1, 2, 3].map((subject) => getFixturePath(`data/sub-${subject}.csv`)),
  );
  await page.getByText("1 finished unit kept").waitFor();
  assert.equal(await page.locator("input[name=train-episodes]").inputValue(), "5");
});

test("an unreadable saved study is not overwritten", async (t) => {
  const page = await openPage(t, FAST_QUERY);
  /** Returns the only saved file's text, after overwriting it with `replacement` if given. */
  const accessSavedFile = (replacement) =>
    new Promise((resolve) => {
      indexedDB.open("evofa").onsuccess = ({ target: { result } }) => {
        const contents = result.transaction("contents", "readwrite").objectStore("contents");
        contents.openCursor().onsuccess = ({ target: { result: cursor } }) => {
          if (replacement) cursor.update(new TextEncoder().encode(replacement));
          contents.transaction.oncomplete = () => resolve(replacement ?? new TextDecoder().decode(cursor.value));
        };
        result.close();
      };
    });
  await clickButton(page, "Run a study");
  await uploadFiles(page, writeSubjects());
  await clickButton(page, "Save its progress");
  await page.getByText("Saved in this browser (1)").click();
  const saved = await page.evaluate(accessSavedFile);
  for (const [text, cause, button] of [
    [saved.slice(0, 200), "cut short", "Save its progress"],
    [saved.replace('"format": 1', '"format": 2'), "needs a newer evofa", "Run the study"],
  ]) {
    await page.evaluate(accessSavedFile, text);
    await clickButton(page, button);
    await page.getByRole("alert").getByText(cause).waitFor({ timeout: 120_000 });
    assert.equal(await page.evaluate(accessSavedFile), text);
  }
  await page.locator('[data-testid="study"][data-state="done"]').waitFor({ timeout: 120_000 });
  await page.getByRole("button", { name: "Delete Study" }).click();
  await page.getByText("Saved in this browser (0)").waitFor();
  await clickButton(page, "Save its progress");
  await page.getByLabel(/^Name of .* 3 units done/).waitFor();
});

test("exceeding the storage quota shows an error and keeps the saved work and the result", async (t) => {
  const [page, path] = [await openPage(t, FAST_QUERY), join(tempDir, "large.json")];
  await waitForOfflineState(page, "ready");
  const [devtools, origin] = [await page.context().newCDPSession(page), site.url.slice(0, -1)];
  const { usage } = await devtools.send("Storage.getUsageAndQuota", { origin });
  await devtools.send("Storage.overrideQuotaForOrigin", { origin, quotaSize: usage + 500_000 });
  await uploadFiles(page, writeSubjects()[0]);
  await clickButton(page, "Save in this browser");
  await page.getByText("Saved in this browser (1)").click();

  const report = JSON.parse(runCli("evaluate", ...writeSubjects(), "--episodes", "6", "--json"));
  writeFileSync(path, JSON.stringify({ ...report, version: randomBytes(2_000_000).toString("base64") }));
  await uploadFiles(page, path);
  await page.getByRole("heading", { name: "Mean of 3 people" }).waitFor();
  const resultsText = await (await waitForResults(page)).innerText();
  await clickButton(page, "Save in this browser");
  await page.getByRole("alert").getByText("is full").waitFor();
  await clickButton(page, "Close");
  assert.equal(await (await waitForResults(page)).innerText(), resultsText);
  await page.getByText("Saved in this browser (1)").waitFor();
  await page.getByRole("button", { name: "Open Report: sub-1.csv" }).click();
  await page.getByRole("heading", { name: "sub-1.csv" }).waitFor();
});
