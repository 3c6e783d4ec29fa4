// Every worker's first script. channel.rs embeds it, and sends the arguments of `startEngine`.

/**
 * Web Locks are missing in an insecure context, and refused when site data is blocked.
 * @returns {Promise<boolean>} Whether this worker now holds a lock until it exits.
 */
const acquireLock = () =>
  new Promise((resolve, reject) => {
    navigator.locks.request(location.href, () => new Promise(() => resolve(true))).catch(reject);
  }).catch(() => false);

/** @type {(scriptUrl: string, role: unknown, module?: WebAssembly.Module) => Promise<void>} */
async function startEngine(scriptUrl, role, module) {
  // In Firefox, a static import would bypass the service worker.
  const engine = await import(scriptUrl);
  await engine.default({ module_or_path: module });
  postMessage(await acquireLock());
  await engine.runWorker(role, scriptUrl);
}

addEventListener("unhandledrejection", ({ reason }) => reportError(reason));
addEventListener("message", ({ data }) => startEngine(data[0], data[1], data[2]), { once: true });
