// Worker failures, cancellation, interrupted runs and memory leaks.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { waitForResults } from "./browser.js";
import { accelerateWorkerClock, holdMessagesAfter } from "./pacing.js";
import { assertMatchesCli, clickButton, openPage, site, uploadFiles, writeSession } from "./support.js";

const waitForFirstPoint = (page) => page.locator(".chart circle").first().waitFor({ timeout: 120_000 });

for (const [description, index, injectFault] of [
  ["the coordinator exits", 0, () => close()],
  ["a CPU worker exits", -1, () => close()],
  ["a CPU worker throws", -1, () => reportError(new RangeError("out of memory"))],
]) {
  test(`when ${description} during a run, new workers give correct results and a notice appears`, async (t) => {
    const page = await openPage(t, "?episodes=1500&shots=1,5");
    page.expectedError = /out of memory/;
    const file = writeSession("day.csv", "abbaab", 12);
    await uploadFiles(page, file);
    await waitForFirstPoint(page);
    await page.workers().at(index).evaluate(injectFault).catch(String);
    await page.getByText("New workers took over the run").waitFor();
    await waitForResults(page);
    await assertMatchesCli(page, file, "--episodes", "1500", "--shots", "1,5");
  });
}

test("training restarts with a notice when its worker exits", async (t) => {
  const page = await openPage(t, "?train-episodes=300&width=8");
  await clickButton(page, "Train a model");
  await uploadFiles(page, writeSession("day.csv", "abbaab", 12));
  await page.getByLabel("Subject of day.csv").waitFor();
  const existingWorkers = page.workers();
  await accelerateWorkerClock(page);
  await holdMessagesAfter(page, "Steps");
  await clickButton(page, "Train");
  await page.getByText(/Episode \d+ of 300\. About/).waitFor();
  const trainers = page.workers().filter((worker) => !existingWorkers.includes(worker));
  await Promise.all(trainers.map((worker) => worker.evaluate(() => close()).catch(String)));
  await page.locator('[data-testid="training"][data-state="done"]').waitFor({ timeout: 120_000 });
  await page.getByText(/Episode 300 of 300.*began again/).waitFor();
});

test("cancel takes effect within 500 ms and terminates the workers", async (t) => {
  const page = await openPage(t, "?episodes=50000&shots=1,20");
  await uploadFiles(page, writeSession("long.csv", "abab", 30));
  await waitForFirstPoint(page);
  const workersClosed = Promise.all(page.workers().map((worker) => worker.waitForEvent("close")));
  const timeCancel = async (button) => {
    const [start, table] = [performance.now(), document.querySelector('[data-testid="results"]')];
    button.click();
    while (table.dataset.state !== "stopped") await new Promise((resolve) => setTimeout(resolve));
    return performance.now() - start;
  };
  assert.ok((await page.getByRole("button", { name: "Cancel" }).evaluate(timeCancel)) < 500);
  await page.waitForTimeout(500);
  const resultsText = await page.getByTestId("results").innerText();
  await workersClosed;
  assert.equal(await page.getByTestId("results").innerText(), resultsText);
});

test("a second drop during a run never shows one file's results under the other's name", async (t) => {
  const page = await openPage(t, "?episodes=600&shots=1,5");
  const files = [writeSession("first.csv", "abab", 30), writeSession("second.csv", "abcbca", 14)];
  const cellSelector = '[data-testid="results"] td span';
  const recordFrames = (cellSelector) => {
    globalThis.samples = [];
    const recordFrame = () => {
      const name = document.querySelector('[aria-label="Result"] h2')?.textContent;
      globalThis.samples.push([
        name,
        [...document.querySelectorAll(cellSelector)].map(({ textContent }) => textContent),
      ]);
    };
    // Sample once per rendered frame.
    requestAnimationFrame(function onFrame() {
      recordFrame();
      requestAnimationFrame(onFrame);
    });
  };
  const expected = {};
  for (const [index, name] of ["first.csv", "second.csv"].entries()) {
    await uploadFiles(page, files[index]);
    await page.getByRole("heading", { name }).waitFor();
    await waitForResults(page);
    expected[name] = await page.locator(cellSelector).allTextContents();
  }
  await page.evaluate(recordFrames, cellSelector);
  for (const [round, delay] of [700, 500, 0, 30, 900, 0].entries()) {
    await uploadFiles(page, files[round % 2]);
    await page.waitForTimeout(delay);
  }
  await waitForResults(page);
  const samples = await page.evaluate(() => globalThis.samples);
  assert.ok(samples.some(([name, values]) => name === "first.csv" && values.includes("–")));
  for (const [name, values] of samples.filter(([name]) => name))
    assert.ok(
      values.every((value, index) => value === "–" || value === expected[name][index]),
      `${name}: ${values}`,
    );
  assert.deepEqual(await page.locator(cellSelector).allTextContents(), expected["second.csv"]);
});

test("a hundred runs in one tab take no more memory than twenty", async (t) => {
  const page = await openPage(t, "?episodes=6&shots=1,5&permutations=9");
  const devtools = await page.context().newCDPSession(page);
  const files = [0, 1].map((number) => writeSession(`day-${number}.csv`, "abbaab", 12 + number));
  const releaseUrl = site.url + readdirSync("dist").find((name) => name.startsWith("release-"));
  const getWasmBytes = async (url) => (await (await import(url)).default()).memory.buffer.byteLength;
  const measureAfterRuns = async (runCount) => {
    for (let run = 0; run < runCount; run++) {
      await uploadFiles(page, files[run % 2]);
      await page.getByRole("heading", { name: `day-${run % 2}.csv` }).waitFor();
      await waitForResults(page);
      // Listeners are freed only by garbage collection, and WebAssembly memory never shrinks.
      if (run % 10 === 0) await devtools.send("HeapProfiler.collectGarbage");
    }
    await page.getByRole("link", { name: "Figure (SVG)" }).waitFor();
    await page.waitForTimeout(500);
    await devtools.send("HeapProfiler.collectGarbage");
    const engines = await Promise.all(
      page.workers().map((worker) => worker.evaluate(getWasmBytes, `${releaseUrl}/engine-cpu.js`)),
    );
    const { nodes, jsEventListeners } = await devtools.send("Memory.getDOMCounters");
    const [app, { usedSize }] = [
      await page.evaluate(getWasmBytes, `${releaseUrl}/app.js`),
      await devtools.send("Runtime.getHeapUsage"),
    ];
    return {
      workers: engines.length,
      engines: engines.reduce((a, b) => a + b),
      app,
      heap: usedSize,
      nodes,
      jsEventListeners,
    };
  };
  const [early, late] = [await measureAfterRuns(20), await measureAfterRuns(80)];
  t.diagnostic(JSON.stringify({ early, late }));
  // A leak would grow fivefold. The 10% tolerance covers allocator and JIT variation.
  for (const metric of Object.keys(early)) assert.ok(late[metric] <= 1.1 * early[metric], metric);
});
