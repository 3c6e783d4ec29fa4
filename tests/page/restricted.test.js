// The page where the browser withholds features: with site data blocked, and over plain HTTP.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  BROWSER_NAMES,
  clickControl,
  evaluateFile,
  FAST_QUERY,
  hostSiteCopy,
  INSECURE_HOST,
  launchForTest,
  runAllJobs,
  waitForAlert,
  waitForState,
} from "./puppeteer.js";

for (const browserName of BROWSER_NAMES) {
  test(`in ${browserName} with site data blocked, every job runs and saving explains itself`, async (t) => {
    const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, browserName, { blocksSiteData: true })];
    const page = await openTab(host.url + FAST_QUERY);
    // Firefox logs this refusal even when the page handles it.
    page.expectedError = /Failed to register\/update a ServiceWorker/;
    await waitForState(page, "offline", "unavailable");
    await runAllJobs(page);
    await clickControl(page, "Save in this browser");
    assert.match(await waitForAlert(page), /browser.* (refuse|block)/i);
  });

  test(`in ${browserName} over plain HTTP, every job runs on the CPU and can be saved`, async (t) => {
    const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, browserName)];
    const page = await openTab(`${host.url.replace("127.0.0.1", INSECURE_HOST)}${FAST_QUERY}&device=gpu`);
    assert.equal(await page.evaluate(() => isSecureContext), false);
    await evaluateFile(page);
    assert.equal(await page.$eval('[data-testid="results"]', ({ dataset }) => dataset.device), "cpu");
    await t.test("the page says that offline use and WebGPU need HTTPS", async () => {
      const chipText = await waitForState(page, "offline", "unavailable");
      assert.match(chipText, /HTTPS/);
      assert.match((await page.evaluate(() => document.body.textContent)).replace(chipText, ""), /HTTPS/);
    });
    await clickControl(page, "Save in this browser");
    await page.waitForSelector('[data-testid="saved"]');
    await page.reload();
    await runAllJobs(page);
  });
}

test("a Web Lock that is refused to only the page or only its workers is not taken for an exit", async (t) => {
  const refuseLocks = () => {
    LockManager.prototype.request = () => Promise.reject(new DOMException("refused", "SecurityError"));
  };
  const refuseLocksInWorkers = `globalThis.Blob = class extends Blob {
    constructor(parts, options) {
      super(options?.type === "text/javascript" ? [${JSON.stringify(`(${refuseLocks})();`)}, ...parts] : parts, options);
    }
  };`;
  const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, "Chromium")];
  for (const initScript of [refuseLocks, refuseLocksInWorkers])
    await evaluateFile(await openTab(host.url + FAST_QUERY, initScript));
});

test("an installed service worker that loses its cache storage serves the page from the network", async (t) => {
  const [host, openTab] = [await hostSiteCopy(t), await launchForTest(t, "Chromium")];
  const scriptPath = join(host.directory, "sw.js");
  const refuseCaches = ({ request }) => {
    if (request.mode === "navigate") caches.open = () => Promise.reject(new DOMException("refused", "SecurityError"));
  };
  writeFileSync(scriptPath, `addEventListener("fetch", ${refuseCaches});\n${readFileSync(scriptPath, "utf8")}`);
  const page = await openTab(host.url + FAST_QUERY);
  await waitForState(page, "offline", "ready");
  await page.reload();
  await evaluateFile(page);
  await waitForState(page, "offline", "unavailable");
});
