// Serves dist/ on loopback and drives it in Chromium, for the tests and the benchmark.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";

export const DATA_DIR = process.env.EVOFA_DATA;
const locateBinary = (profile = "debug") => join(process.env.CARGO_TARGET_DIR ?? "target", profile, "evofa");

/** @type {(command: string, args: string[]) => Promise<{ url: string, stop: () => Promise<unknown> }>} */
async function startServer(command, args) {
  const server = spawn(command, args, { stdio: ["ignore", "pipe", "ignore"] });
  const [[firstOutput], exited] = [await once(server.stdout, "data"), once(server, "exit")];
  return { url: /http:\S+\//.exec(firstOutput)?.[0] ?? "", stop: () => (server.kill() ? exited : Promise.resolve()) };
}

export const serveSite = (profile = "debug") => startServer(locateBinary(profile), ["serve", "--port", "0"]);

/** Serves `directory` with a generic static file server. */
export const serveStatic = (/** @type {string} */ directory) =>
  startServer("python3", ["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", directory]);

/**
 * @param {{ webgpu: boolean }} options With `webgpu`, a machine without a GPU offers a software adapter.
 * @returns {Promise<import("playwright-core").Browser>}
 */
export function launchBrowser({ webgpu }) {
  const findCommand = "command -v chromium || command -v chromium-browser || command -v google-chrome";
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", findCommand], { encoding: "utf8" }).trim();
  const args = ["--disable-quic", webgpu ? "--enable-unsafe-webgpu" : "--disable-gpu"];
  const extraFlags = (webgpu && process.env.CHROMIUM_GPU_FLAGS?.split(" ")) || [];
  return chromium.launch({ executablePath, args: [...args, ...extraFlags] });
}

/**
 * Waits for the results table to be complete.
 * @param {import("playwright-core").Page} page
 * @returns {Promise<import("playwright-core").Locator>}
 */
export async function waitForResults(page) {
  const table = page.locator('[data-testid="results"][data-state="done"]');
  await table.or(page.getByRole("alert")).first().waitFor({ timeout: 600_000 });
  if ((await table.count()) === 0) throw new Error(await page.getByRole("alert").innerText());
  return table;
}

/**
 * @param {string[]} args
 * @returns {string} The CLI's stdout.
 */
export function runCli(...args) {
  return execFileSync(locateBinary(), args, { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] });
}

/** Runs the CLI and returns its stderr, which holds the warnings. */
export const runCliForStderr = (/** @type {string[]} */ ...args) =>
  spawnSync(locateBinary(), args, { encoding: "utf8" }).stderr;

/**
 * The peak RSS of the browser's largest renderer process, which includes its tab's workers.
 * @param {import("playwright-core").Browser} browser
 * @returns {Promise<number>}
 */
export async function getPeakMegabytes(browser) {
  const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
  const renderers = processInfo.filter(({ type }) => type === "renderer");
  const peaks = renderers.map(({ id }) => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1]);
  return Math.max(...peaks.map(Number)) / 1024;
}
