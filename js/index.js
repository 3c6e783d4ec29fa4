// index.d.ts describes these functions.
import init, * as engine from "./engine.js";

/** @import { Input, Options } from "./index.js" */

/** @type {Promise<unknown> | undefined} */
let initPromise;

/** @returns {Promise<unknown>} */
function initEngine() {
  const wasmUrl = new URL("./engine_bg.wasm", import.meta.url);
  const fs = wasmUrl.protocol === "file:" ? globalThis.process.getBuiltinModule("node:fs") : undefined;
  initPromise ??= init({ module_or_path: fs?.readFileSync(wasmUrl) ?? wasmUrl });
  // After a failed download, the next call retries.
  initPromise.catch(() => (initPromise = undefined));
  return initPromise;
}

/** @type {(data: Blob | Uint8Array | ArrayBuffer) => Promise<Uint8Array>} */
const readBytes = async (data) =>
  data instanceof Uint8Array ? data : new Uint8Array(data instanceof Blob ? await data.arrayBuffer() : data);

/** @type {(inputs: Input | Iterable<Input>, options: Options) => Promise<object>} */
async function buildRequest(inputs, { model, ...settings }) {
  const readInput = async (/** @type {Input} */ input) => [
    input.name,
    await readBytes("bytes" in input && !(input instanceof Blob) ? input.bytes : input),
  ];
  const inputList = typeof inputs === "object" && Symbol.iterator in inputs ? [...inputs] : [inputs];
  if (!inputList.every((input) => input?.name && (input instanceof Blob || input.bytes)))
    throw new TypeError("Give each file as a File, or as { name, bytes }.");
  const files = await Promise.all(inputList.map(readInput));
  const toFlagName = (/** @type {string} */ name) => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  const definedSettings = Object.entries(settings).filter(([, value]) => value !== undefined);
  await initEngine();
  return {
    files,
    flags: new Map(definedSettings.map(([name, value]) => [toFlagName(name), String(value)])),
    model: model && (await readBytes(model)),
  };
}

/** @type {typeof import("./index.js").inspect} */
export async function inspect(inputs, options = {}) {
  return engine.inspect(await buildRequest(inputs, options));
}

/** @type {typeof import("./index.js").evaluate} */
export async function evaluate(inputs, { onProgress = () => {}, workers, ...options } = {}) {
  const workerCount = "Worker" in globalThis ? (workers ?? navigator.hardwareConcurrency) : 0;
  return engine.evaluate(
    await buildRequest(inputs, options),
    workerCount,
    new URL("./engine.js", import.meta.url).href,
    onProgress,
  );
}

/** @type {typeof import("./index.js").exportFiles} */
export async function exportFiles(report, { keepNames = false } = {}) {
  await initEngine();
  return Object.fromEntries(engine.exportFiles(report, keepNames));
}
