// The page in Firefox, driven only through what docs/page.md promises to scripts, and the names of its controls.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  clickControl,
  createTempDirectory,
  evaluateFile,
  FAST_QUERY,
  hostSiteCopy,
  launchForTest,
  runAllJobs,
  SUBJECT_PATHS,
  uploadFiles,
  waitForAlert,
  waitForState,
  waitUntil,
  writeRecording,
} from "./puppeteer.js";
import { prepareRelease } from "./releases.js";

const getLoadedRelease = (page) => page.$eval("script[src]", ({ src }) => /release-\w+/.exec(src)[0]);

test("in Firefox a file gives the CLI's accuracies, and its saved report reopens", async (t) => {
  const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, "Firefox")];
  const page = await openTab(host.url + FAST_QUERY);
  const tableText = await evaluateFile(page, writeRecording());
  assert.match(tableText, /EvoFA/);
  await clickControl(page, "Save in this browser");
  await page.waitForSelector('[data-testid="saved"]');
  await page.reload();
  await clickControl(page, "Open");
  assert.equal(await waitForState(page, "results"), tableText);
});

test("in Firefox every job works offline after one visit, also after a reload", async (t) => {
  const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, "Firefox")];
  const page = await openTab(host.url + FAST_QUERY);
  await waitForState(page, "offline", "ready");
  await host.stop();
  await runAllJobs(page);
  await page.goto(host.url + FAST_QUERY);
  await runAllJobs(page);
  await waitForState(page, "offline", "ready");
});

test("in Firefox the old release runs until its tab closes, and then the new one runs offline", async (t) => {
  const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, "Firefox")];
  const [page, oldRelease] = [await openTab(host.url + FAST_QUERY), host.findRelease()];
  await waitForState(page, "offline", "ready");
  const publishRelease = prepareRelease(host.directory, createTempDirectory());
  publishRelease();
  await page.evaluate(async () => void (await (await navigator.serviceWorker.ready).update()));
  await waitForState(page, "offline", "update");
  // The host no longer has this release's files.
  await page.reload();
  await evaluateFile(page);
  assert.equal(await getLoadedRelease(page), oldRelease);

  await host.stop();
  let tab = page;
  // Activation is not observable without a tab, and a tab that opens too early postpones it.
  await waitUntil(async () => {
    await tab.close();
    await sleep(1000);
    tab = await openTab(host.url + FAST_QUERY);
    return (await getLoadedRelease(tab)) === host.findRelease();
  }, "the new release");
  await evaluateFile(tab);
  await waitForState(tab, "offline", "ready");
});

test("in Firefox a missing engine script is reported as a load failure", async (t) => {
  const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, "Firefox")];
  rmSync(join(host.directory, host.findRelease(), "engine-cpu.js"));
  const page = await openTab(host.url + FAST_QUERY);
  page.expectedError = /engine-cpu\.js/;
  await uploadFiles(page, SUBJECT_PATHS[0]);
  assert.match(await waitForAlert(page), /could not be loaded; check the connection/);
});
