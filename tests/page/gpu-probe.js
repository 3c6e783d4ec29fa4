// Counts the WebGPU calls of a page's workers, for the tests and the benchmark.

/** Runs at the start of each worker, and injects itself into nested workers. */
function installProbe() {
  const scope = /** @type {any} */ (globalThis);
  scope.Blob = class extends Blob {
    constructor(/** @type {BlobPart[]} */ parts, /** @type {BlobPropertyBag} */ options) {
      super(options?.type === "text/javascript" ? [`(${installProbe})();`, ...parts] : parts, options);
    }
  };
  const counts = { shaders: 0, dispatches: 0, workgroups: 0, submissions: 0, readBacks: 0 };
  /** @type {(owner: any, method: string, record: (...values: any[]) => void) => void} */
  const observeCalls = (owner, method, record) => {
    const original = owner.prototype[method];
    owner.prototype[method] = function (/** @type {any[]} */ ...values) {
      scope.gpuCounts = counts;
      record(...values);
      return original.apply(this, values);
    };
  };
  if (!scope.GPUDevice) return;
  // A read-back maps its values and its sentinel after one submission.
  let hasSubmitted = false;
  observeCalls(scope.GPUDevice, "createShaderModule", () => counts.shaders++);
  observeCalls(scope.GPUQueue, "submit", () => {
    counts.submissions++;
    hasSubmitted = true;
  });
  observeCalls(scope.GPUBuffer, "mapAsync", () => {
    counts.readBacks += Number(hasSubmitted);
    hasSubmitted = false;
  });
  observeCalls(scope.GPUComputePassEncoder, "dispatchWorkgroups", (x, y = 1, z = 1) => {
    counts.dispatches++;
    counts.workgroups += x * y * z;
  });
}

/** For `page.addInitScript`. */
export const GPU_PROBE = `(${installProbe})();`;

/**
 * The latest worker that has used WebGPU, with its counts so far.
 * @param {import("playwright-core").Page} page
 * @returns {Promise<{ worker: import("playwright-core").Worker, counts: Record<string, number> } | undefined>}
 */
export async function findGpuWorker(page) {
  for (const worker of page.workers().toReversed()) {
    const counts = await worker.evaluate(() => Reflect.get(globalThis, "gpuCounts"));
    if (counts) return { worker, counts };
  }
}
