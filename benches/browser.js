// Times one visit in a new browser, and prints JSON. Memory is read on Linux only.
// Usage: node benches/browser.js page FILE... [--query A=B] [--model FILE] [--until read|points|calibrated|evofa|done] [--warm] [--count]
//        node benches/browser.js tensorflow|onnx JOB_DIRECTORY [--backend wasm|webgpu] [--embed]
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { getPeakMegabytes, launchBrowser, serveSite, waitForResults } from "../tests/page/browser.js";
import { findGpuWorker, GPU_PROBE } from "../tests/page/gpu-probe.js";

const STAGE_SELECTORS = {
  read: '[data-testid="read"] .classes',
  points: ".chart circle",
  calibrated: '.chart [data-method="calibrated"] circle',
  evofa: '.chart [data-method="protonet+evofa"] circle',
  done: '[data-state="done"]',
};
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    query: { type: "string", default: "" },
    model: { type: "string" },
    until: { type: "string", default: "done" },
    warm: { type: "boolean", default: false },
    count: { type: "boolean", default: false },
    backend: { type: "string", default: "wasm" },
    embed: { type: "boolean", default: false },
  },
});
const [target, ...paths] = positionals;

/**
 * Runs in the page. After each file selection, records the seconds until `selector` newly matches, and the longest task.
 * @param {string} selector
 */
function installTimer(selector) {
  const timing = { start: 0, seconds: 0, longestTaskMs: 0, wasAbsent: false };
  const resetTimer = () =>
    Object.assign(timing, { start: performance.now(), seconds: 0, wasAbsent: !document.querySelector(selector) });
  addEventListener("change", resetTimer, { capture: true });
  const checkSelector = () => {
    if (!document.querySelector(selector)) timing.wasAbsent = true;
    else if (timing.wasAbsent) timing.seconds ||= (performance.now() - timing.start) / 1000;
  };
  new MutationObserver(checkSelector).observe(document.body, { subtree: true, childList: true, attributes: true });
  const recordTasks = (/** @type {PerformanceObserverEntryList} */ tasks) => {
    timing.longestTaskMs = Math.max(timing.longestTaskMs, ...tasks.getEntries().map(({ duration }) => duration));
  };
  new PerformanceObserver(recordTasks).observe({ type: "longtask" });
  Object.assign(globalThis, { timing });
}

/** @type {(page: import("playwright-core").Page, url: string) => Promise<object>} */
async function benchPage(page, url) {
  const fetched = new Set(["index.html"]);
  page
    .context()
    .on(
      "request",
      (request) =>
        request.url().startsWith(url) &&
        !request.serviceWorker() &&
        fetched.add(new URL(request.url()).pathname.slice(1) || "index.html"),
    );
  if (values.count) await page.addInitScript(GPU_PROBE);
  await page.goto(`${url}?${values.query}`);
  // Simulates the time a user takes to choose a file.
  await page.waitForTimeout(2000);
  await page.evaluate(installTimer, Reflect.get(STAGE_SELECTORS, values.until));
  /** @type {Record<string, number> | undefined} */
  let countsBefore;
  for (let round = values.warm ? 2 : 1; round > 0; round--) {
    countsBefore = values.count ? (await findGpuWorker(page))?.counts : undefined;
    await page.locator("input[type=file]").setInputFiles(values.model ? [values.model, ...paths] : paths);
    const isFinished = () => Reflect.get(globalThis, "timing").seconds || document.querySelector('[role="alert"]');
    await page.waitForFunction(isFinished, null, { timeout: 600_000, polling: 100 });
  }
  const { seconds, longestTaskMs } = await page.evaluate(() => Reflect.get(globalThis, "timing"));
  if (!seconds) throw new Error(await page.getByRole("alert").innerText());
  await waitForResults(page);
  const device = await page.getByTestId("placements").innerText();
  if (values.until !== "done") return { seconds, details: webgpu ? { device } : {} };
  const counts = Object.entries(countsBefore ? ((await findGpuWorker(page))?.counts ?? {}) : {});
  const countDeltas = Object.fromEntries(counts.map(([name, count]) => [name, count - (countsBefore?.[name] ?? 0)]));
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Report (JSON)" }).click();
  const report = JSON.parse(readFileSync(await (await download).path(), "utf8"));
  const getGzipKilobytes = (/** @type {string[]} */ names) =>
    Math.round(names.reduce((sum, name) => sum + gzipSync(readFileSync(join("dist", name))).length, 0) / 1000);
  const downloads = `${getGzipKilobytes([...fetched].filter((name) => !name.includes("engine")))} KB, with the engine ${getGzipKilobytes([...fetched])} KB`;
  const longestTask = longestTaskMs ? `${longestTaskMs} ms` : "under 50 ms";
  return {
    ...report,
    seconds,
    details: { "longest task": longestTask, ...(webgpu ? { device, ...countDeltas } : { downloads }) },
  };
}

/** Serves this directory and the job, with the cross-origin isolation headers that WebAssembly threads need. */
async function servePeers() {
  const headers = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
  const server = createServer(({ url = "/" }, response) => {
    const { pathname } = new URL(url, "http://localhost");
    const file = pathname.startsWith("/job/")
      ? join(paths[0], pathname.slice(5))
      : join(dirname(fileURLToPath(import.meta.url)), pathname);
    const type = /\.m?js$/.test(file) ? "text/javascript" : file.endsWith(".wasm") ? "application/wasm" : "text/html";
    response
      .writeHead(200, { ...headers, "Content-Type": type })
      .end(/\.(m?js|json|wasm|bin|onnx)$/.test(file) ? readFileSync(file) : "<title>Peers</title>");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}/`, stop: () => server.close() };
}

/** @type {(page: import("playwright-core").Page, url: string) => Promise<object>} */
async function benchPeer(page, url) {
  await page.goto(url);
  return page.evaluate(async ({ module, name, backend, embed }) => (await import(module))[name](backend, embed), {
    ...values,
    module: "/peers.js",
    name: target === "onnx" ? "benchOnnx" : "benchTensorflow",
  });
}

const webgpu = values.backend === "webgpu" || /device=(gpu|auto)/.test(values.query);
const [site, browser] = await Promise.all([
  target === "page" ? serveSite("release") : servePeers(),
  launchBrowser({ webgpu }),
]);
try {
  const result = await (target === "page" ? benchPage : benchPeer)(await browser.newPage(), site.url);
  console.log(JSON.stringify({ ...result, megabytes: await getPeakMegabytes(browser) }));
} finally {
  await browser.close();
  site.stop();
}
