// WebGPU in the page: device selection, shader compilation and CPU fallback.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { DATA_DIR, waitForResults } from "./browser.js";
import { findGpuWorker, GPU_PROBE } from "./gpu-probe.js";
import { accelerateWorkerClock, holdMessagesAfter } from "./pacing.js";
import {
  assertMatchesCli,
  clickButton,
  cpuBrowser,
  gpuBrowser,
  listLoadedEngines,
  needsData,
  openPage,
  uploadFiles,
  writeSession,
} from "./support.js";

const FALLBACK_NOTICE = "The CPU does the work, because the GPU failed";

async function openGpuPage(t, query) {
  const page = await openPage(t, `?device=gpu&${query}`, gpuBrowser, GPU_PROBE);
  await page.getByTestId("device").getByText("WebGPU").waitFor({ timeout: 120_000 });
  return page;
}

test("requesting an unavailable GPU shows a notice", async (t) => {
  const page = await openPage(t, "?device=gpu&episodes=2&shots=1");
  await uploadFiles(page, writeSession("day.csv", "abab", 8));
  assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "cpu");
  await page.getByText("offers no WebGPU adapter").waitFor();
});

test("auto initialises a hardware adapter before a file is chosen, and falls back if it fails", async (t) => {
  // The page sees a mock adapter that its workers cannot open.
  const mockAdapter = () =>
    Object.defineProperty(navigator, "gpu", { value: { requestAdapter: async () => ({ info: {} }) } });
  const page = await openPage(t, "?episodes=10", cpuBrowser, mockAdapter);
  await page.getByText(FALLBACK_NOTICE).waitFor({ timeout: 120_000 });
  assert.deepEqual(listLoadedEngines(page), ["cpu", "webgpu"]);
  await page.getByRole("button", { name: "Try a sample" }).click();
  assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "cpu");
});

for (const [name, getPath, options] of [
  ["a simulated table", () => writeSession("gpu.csv", "abab", 8), { skip: DATA_DIR && "covered by the real files" }],
  ["gameemo", () => join(DATA_DIR, "data/gameemo/sub-13_ses-1.npz"), needsData],
  ["eegmat", () => join(DATA_DIR, "data/eegmat/sub-04_ses-1.npz"), needsData],
]) {
  test(`WebGPU draws ProtoNet with and without EvoFA on ${name}`, options, async (t) => {
    const page = await openPage(t, "?device=gpu&episodes=2&shots=1,5", gpuBrowser);
    await uploadFiles(page, getPath());
    assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "webgpu");
    assert.match(await page.getByTestId("device").innerText(), /WebGPU/);
    assert.match(
      await page.getByTestId("placements").innerText(),
      /CPU .*for Calibrated prototypes, Nearest mean; WebGPU .*for ProtoNet, ProtoNet \+ EvoFA$/,
    );
    assert.equal(await page.locator('.chart [data-method^="protonet"] circle').count(), 8);
    await assertMatchesCli(page, getPath(), "--episodes", "2", "--shots", "1,5");
  });
}

test("nine shaders, compiled before a file is chosen, cover sessions of any shape", async (t) => {
  const page = await openGpuPage(t, "episodes=1&shots=1,3&permutations=0");
  assert.equal((await findGpuWorker(page)).counts.shaders, 9);
  await uploadFiles(page, [writeSession("sub-1.csv", "abab", 7), writeSession("sub-2.csv", "abcabc", 5)]);
  assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "webgpu");
  assert.equal((await findGpuWorker(page)).counts.shaders, 9);
});

// Fault injectors. Each runs in the GPU worker, and triggers after some work has been submitted.
function loseDevice() {
  const { createCommandEncoder } = GPUDevice.prototype;
  let count = 0;
  GPUDevice.prototype.createCommandEncoder = function (...options) {
    if (++count === 3) this.destroy();
    return createCommandEncoder.apply(this, options);
  };
}

function failAllocations() {
  const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (options) {
    // Simulates out-of-memory: the caller gets an invalid buffer, and the error is reported asynchronously.
    return createBuffer.call(this, options.mappedAtCreation ? options : { ...options, size: 2 ** 40 });
  };
}

/** Simulates Metal's watchdog: the commands never run, and no error is reported. */
function dropSubmission() {
  const { submit } = GPUQueue.prototype;
  GPUQueue.prototype.submit = () => {
    GPUQueue.prototype.submit = submit;
  };
}

for (const [description, injectFault, cause] of [
  ["is lost", loseDevice, /./],
  ["has no memory", failAllocations, /./],
  ["drops a submission", dropSubmission, /sentinel/],
]) {
  test(`when the GPU ${description}, the CPU gives correct results and a notice appears`, async (t) => {
    const page = await openGpuPage(t, "episodes=6&shots=1,5");
    page.expectedError = /panicked|unreachable|wgpu/;
    await (await findGpuWorker(page)).worker.evaluate(injectFault);
    const file = writeSession("day.csv", "abbaab", 12);
    await uploadFiles(page, file);
    assert.equal(await (await waitForResults(page)).getAttribute("data-device"), "cpu");
    assert.match(await page.getByText(FALLBACK_NOTICE).innerText(), cause);
    await assertMatchesCli(page, file, "--episodes", "6", "--shots", "1,5");
  });
}

test("training restarts on the CPU when the GPU is lost", async (t) => {
  const page = await openGpuPage(t, "train-episodes=200&width=4");
  page.expectedError = /panicked|unreachable|wgpu/;
  await clickButton(page, "Train a model");
  await uploadFiles(page, writeSession("day.csv", "abbaab", 6));
  await page.getByLabel("Subject of day.csv").waitFor();
  await accelerateWorkerClock(page);
  const release = await holdMessagesAfter(page, "Steps");
  await clickButton(page, "Train");
  await page.locator('[data-testid="training"][data-device="webgpu"]').waitFor({ timeout: 300_000 });
  await (await findGpuWorker(page)).worker.evaluate(loseDevice);
  await release();
  await page.locator('[data-testid="training"][data-state="done"][data-device="cpu"]').waitFor({ timeout: 120_000 });
  await page.getByText(/Episode 200 of 200.*began again/).waitFor();
  await page.getByText(FALLBACK_NOTICE).waitFor();
});
