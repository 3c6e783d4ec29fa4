// The packed JavaScript package in a project that webpack or Vite builds, with their default configurations.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import * as vite from "vite";
import webpack from "webpack";
import { serveStatic } from "./browser.js";
import {
  assertMatchesCli,
  BROWSER_NAMES,
  createTempDirectory,
  launchForTest,
  uploadFiles,
  writeRecording,
} from "./puppeteer.js";

const [project, recordingPath] = [createTempDirectory(), writeRecording()];
const runNpm = (...args) => execFileSync("npm", [...args, "--silent"], { cwd: project, encoding: "utf8" }).trim();
const renderHtml = (script) =>
  `<!doctype html><link rel="icon" href="data:,"><input type="file"><script ${script}></script>`;
writeFileSync(join(project, "package.json"), '{"type": "module"}');
runNpm("install", "--offline", runNpm("pack", resolve("js")));
mkdirSync(join(project, "src"));
writeFileSync(join(project, "src/index.js"), 'import { evaluate } from "evofa";\nglobalThis.evaluate = evaluate;');
writeFileSync(join(project, "index.html"), renderHtml('type="module" src="src/index.js"'));

async function serveWebpackBuild() {
  const path = join(project, "webpack");
  const stats = await promisify(webpack)({ mode: "production", context: project, output: { path } });
  assert.ok(!stats.hasErrors(), stats.toString("errors-only"));
  writeFileSync(join(path, "index.html"), renderHtml('src="main.js"'));
  return serveStatic(path);
}

async function serveViteBuild() {
  await vite.build({ root: project, logLevel: "error" });
  return serveStatic(join(project, "dist"));
}

async function startViteServer() {
  const server = await vite.createServer({ root: project, logLevel: "error", server: { host: "127.0.0.1", port: 0 } });
  await server.listen();
  return { url: server.resolvedUrls.local[0], stop: () => server.close() };
}

function countWorkers() {
  globalThis.workerCount = 0;
  globalThis.Worker = class extends Worker {
    constructor(...args) {
      super(...args);
      globalThis.workerCount++;
    }
  };
}

const hosts = {
  "webpack's build": await serveWebpackBuild(),
  "Vite's build": await serveViteBuild(),
  "Vite's development server": await startViteServer(),
};
after(() => Promise.all(Object.values(hosts).map(({ stop }) => stop())));

for (const browserName of BROWSER_NAMES) {
  test(`in ${browserName} the bundled package gives the CLI's accuracies with workers`, async (t) => {
    const openTab = await launchForTest(t, browserName);
    for (const [description, { url }] of Object.entries(hosts)) {
      await t.test(description, async () => {
        const page = await openTab(url, countWorkers);
        await page.waitForFunction(() => globalThis.evaluate);
        await uploadFiles(page, recordingPath);
        const evaluateInput = ({ files }) => globalThis.evaluate(files, { episodes: 6, shots: [1], workers: 2 });
        assertMatchesCli(await page.$eval("input", evaluateInput), recordingPath);
        assert.equal(await page.evaluate(() => globalThis.workerCount), 2);
      });
    }
  });
}
