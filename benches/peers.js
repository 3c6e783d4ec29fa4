// Runs in the browser: the standard job in TensorFlow.js and the backbone in ONNX Runtime Web. Mirrors torch_peer.py.

/** @typedef {any} Tensor The peers' packages are installed only for benchmarks, so their types are unavailable. */
/** @typedef {Record<string, Tensor>} Weights */
/** @type {any} */
let tf;

/** @param {string} name */
async function loadScript(name) {
  const element = Object.assign(document.createElement("script"), { src: `/node_modules/${name}` });
  await new Promise((resolve) => document.head.appendChild(element).addEventListener("load", resolve));
}

/** @returns {Promise<{ shots: number[], rate: number, arrays: Record<string, [Float32Array, number[]]> }>} */
async function loadJob() {
  const { shots, rate, shapes } = await (await fetch("/job/job.json")).json();
  let rest = new Float32Array(await (await fetch("/job/job.bin")).arrayBuffer());
  /** @type {(shape: number[]) => [Float32Array, number[]]} */
  const takeArray = (shape) => {
    const chunk = rest.slice(
      0,
      shape.reduce((a, b) => a * b),
    );
    rest = rest.subarray(chunk.length);
    return [chunk, shape];
  };
  return {
    shots,
    rate,
    arrays: Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, takeArray(shape)])),
  };
}

/** @type {(w: Weights, windows: Tensor) => Tensor} */
function embedWindows(w, windows) {
  const [count, [channels]] = [windows.shape[0], w.positions.shape];
  const features = tf.matMul(tf.reshape(tf.matMul(tf.sub(windows, w.centre), w.whitener), [-1, 5]), w.feature);
  const nodes = tf.reshape(tf.relu(tf.add(tf.reshape(features, [count, channels, 60]), w.positions)), [-1, 60]);
  /** @type {(x: Tensor, filter: Tensor, bias: Tensor, activation: string) => Tensor} */
  const convolve = (x, filter, bias, activation) =>
    tf.fused.conv2d({ x, filter, bias, activation, strides: 1, pad: "same" });
  const [rows, columns] = [0, 1].map((axis) => {
    const scores = tf.reshape(tf.matMul(nodes, w[`scorer${axis}`]), [count, channels, 6]);
    const planes = tf.concat(
      tf.unstack(w.orders).map((/** @type {Tensor} */ order) => tf.gather(scores, order, 1)),
      2,
    );
    const line = tf.expandDims(tf.add(tf.mul(planes, w.plane_scale), w.plane_shift), 1);
    return tf.maxPool(convolve(line, w[`taps${axis}`], w.shift0, "linear"), [1, 2], [1, 2], "valid");
  });
  let images = tf.relu(tf.add(tf.reshape(rows, [count, channels >> 1, 1, -1]), columns));
  for (const block of [1, 2, 3])
    images = tf.maxPool(convolve(images, w[`kernel${block}`], w[`shift${block}`], "relu"), 2, 2, "valid");
  return tf.mean(images, [1, 2]);
}

/** @type {(weights: Tensor[], point: Tensor[], samples: Tensor, target: Tensor, pairWeights: Tensor, rate: number) => Tensor[]} */
function stepAdapter(weights, [w1, b1, w2], samples, target, pairWeights, rate) {
  const [[episodes, snapshots, rows, width], shots] = [samples.shape, target.shape[1]];
  const inputs = tf.concat([tf.reshape(samples, [episodes, -1, width]), target], 1);
  const hidden = tf.relu(tf.add(tf.matMul(inputs, w1), b1));
  const [sources, targets] = tf.split(tf.matMul(hidden, w2), [snapshots * rows, shots], 1);
  const repeated = tf.reshape(tf.tile(targets, [1, snapshots, 1]), [-1, shots, width]);
  const combined = tf.concat([tf.reshape(sources, [-1, rows, width]), repeated], 1);
  const points = tf.sub(combined, tf.mean(combined, 1, true));
  const halfNorms = tf.mul(tf.sum(tf.square(points), 2, true), 0.5);
  const gamma = tf.div((rows + shots - 1) / 8, tf.sum(halfNorms, 1, true));
  const exponents = tf.sub(
    tf.sub(tf.matMul(points, points, false, true), halfNorms),
    tf.reshape(halfNorms, [-1, 1, rows + shots]),
  );
  let kernel = tf.exp(tf.mul(exponents, gamma));
  let coefficients = kernel;
  for (const factor of [2, 4, 8, 16]) {
    kernel = tf.square(kernel);
    coefficients = tf.add(coefficients, tf.mul(kernel, factor));
  }
  coefficients = tf.mul(coefficients, pairWeights);
  const directions = tf.sub(tf.matMul(coefficients, points), tf.mul(points, tf.sum(coefficients, 2, true)));
  const [sourceGrad, targetGrad] = tf.split(
    tf.mul(directions, tf.mul(gamma, (-0.4 * rate) / snapshots)),
    [rows, shots],
    1,
  );
  const summed = tf.sum(tf.reshape(targetGrad, [episodes, snapshots, shots, width]), 1);
  const outputGrad = tf.concat([tf.reshape(sourceGrad, [episodes, -1, width]), summed], 1);
  const hiddenGrad = tf.mul(tf.matMul(outputGrad, w2, false, true), tf.step(hidden));
  const gradients = [
    tf.matMul(inputs, hiddenGrad, true),
    tf.sum(hiddenGrad, 1, true),
    tf.matMul(hidden, outputGrad, true),
  ];
  return gradients.map((gradient, index) => tf.add(weights[index], gradient));
}

/** @type {(shots: number) => Tensor} */
function makePairWeights(shots) {
  const groupSizes = [...Array(15).fill(15), ...Array(3 * shots).fill(3 * shots)];
  const getWeight = (/** @type {number} */ i, /** @type {number} */ j) =>
    i < 15 === j < 15 ? Number(i !== j) / (groupSizes[i] * (groupSizes[i] - 1)) : -1 / (groupSizes[i] * groupSizes[j]);
  return tf.tensor(groupSizes.map((_, i) => groupSizes.map((_, j) => getWeight(i, j))));
}

/** @type {(w: Weights, embeddings: Tensor, shots: number, offset: number, count: number, rate: number) => Tensor} */
function countCorrect(w, embeddings, shots, offset, count, rate) {
  const [support, queries, rows] = [`support${shots}`, `queries${shots}`, "source_rows"].map((name) =>
    tf.slice(w[name], offset, count),
  );
  const [target, pairWeights] = [tf.gather(embeddings, support), makePairWeights(shots)];
  const initial = [w.w1, tf.expandDims(w.b1), w.w2].map((tensor) => tf.tile(tf.expandDims(tensor), [count, 1, 1]));
  let slow = initial;
  for (const iteration of tf.unstack(rows, 1)) {
    slow = tf.tidy(() => {
      const [inner, outer] = tf
        .unstack(iteration, 1)
        .map((/** @type {Tensor} */ tensor) => tf.gather(w.sources, tensor));
      let fast = slow;
      for (const sample of tf.split(inner, inner.shape[1], 1))
        fast = tf.tidy(() => stepAdapter(fast, fast, sample, target, pairWeights, rate));
      return stepAdapter(slow, fast, outer, target, pairWeights, rate);
    });
  }
  const scoreAdapter = (/** @type {Tensor[]} */ [w1, b1, w2]) => {
    const [supportOutputs, queryOutputs] = [target, tf.gather(embeddings, queries)].map((tensor) =>
      tf.matMul(tf.relu(tf.add(tf.matMul(tensor, w1), b1)), w2),
    );
    const means = tf.expandDims(tf.mean(tf.reshape(supportOutputs, [count, 3, shots, -1]), 2), 1);
    const predicted = tf.argMin(tf.sum(tf.square(tf.sub(tf.expandDims(queryOutputs, 2), means)), 3), 2);
    return tf.sum(tf.cast(tf.equal(predicted, tf.gather(w.labels, queries)), "float32"));
  };
  return tf.stack([initial, slow].map(scoreAdapter));
}

/** @type {(total: number, size: number) => number[][]} Each batch's start and length. */
const splitBatches = (total, size) =>
  Array.from({ length: Math.ceil(total / size) }, (_, n) => [n * size, Math.min(size, total - n * size)]);

/** @type {(run: (isWarmUp: boolean) => Promise<object>) => Promise<object>} */
async function timeAfterWarmUp(run) {
  await run(true);
  const start = performance.now();
  const result = await run(false);
  return { ...result, seconds: (performance.now() - start) / 1000 };
}

/** @type {(backend: string, embedOnly: boolean) => Promise<object>} */
export async function benchTensorflow(backend, embedOnly) {
  await loadScript("@tensorflow/tfjs-core/dist/tf-core.min.js");
  await loadScript(`@tensorflow/tfjs-backend-${backend}/dist/tf-backend-${backend}.min.js`);
  tf = Reflect.get(globalThis, "tf");
  tf.wasm?.setThreadsCount(navigator.hardwareConcurrency);
  // TensorFlow.js caps its thread count at half of `hardwareConcurrency`.
  Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 * navigator.hardwareConcurrency });
  await tf.setBackend(backend);
  const { shots, rate, arrays } = await loadJob();
  const makeTensor = (/** @type {string} */ name, [values, shape] = arrays[name]) =>
    /^(support|queries|source_rows|orders|labels)/.test(name)
      ? tf.tensor(Int32Array.from(values), shape, "int32")
      : tf.tensor(values, name.startsWith("taps") ? [1, ...shape] : shape);
  const w = Object.fromEntries(Object.keys(arrays).map((name) => [name, makeTensor(name)]));
  const [windowBatchSize, episodeBatchSize] = backend === "wasm" ? [16, 25] : [256, 200];
  return timeAfterWarmUp(async (isWarmUp) => {
    // WebGPU compiles a shader for each shape, so its warm-up is the whole job.
    const maxBatches = isWarmUp && backend === "wasm" ? 4 : Infinity;
    const batches = splitBatches(w.windows.shape[0], windowBatchSize).slice(0, maxBatches);
    const embeddings = tf.concat(
      batches.map(([first, count]) => tf.tidy(() => embedWindows(w, tf.slice(w.windows, first, count)))),
    );
    const first = [...(await embeddings.data()).slice(0, 64)];
    if (embedOnly || maxBatches < Infinity) return { first };
    const scores = shots.map((count) => {
      const correct = splitBatches(w.source_rows.shape[0], episodeBatchSize).map(([start, size]) =>
        tf.tidy(() => countCorrect(w, embeddings, count, start, size, rate)),
      );
      return tf.div(tf.addN(correct), w[`queries${count}`].size);
    });
    return {
      accuracies: [...(await tf.transpose(tf.stack(scores)).data())],
      details: tf.wasm ? { threads: tf.wasm.getThreadsCount() } : { adapter: tf.backend().adapterInfo.vendor },
    };
  });
}

/** @returns {Promise<object>} */
export async function benchOnnx() {
  await loadScript("onnxruntime-web/dist/ort.wasm.min.js");
  const ort = Reflect.get(globalThis, "ort");
  ort.env.wasm.numThreads = navigator.hardwareConcurrency;
  const session = await ort.InferenceSession.create("/job/backbone.onnx");
  const [values, [total, width]] = (await loadJob()).arrays.windows;
  return timeAfterWarmUp(async (isWarmUp) => {
    const outputs = [];
    for (const [first, count] of splitBatches(isWarmUp ? 64 : total, 16)) {
      const windows = new ort.Tensor(values.slice(first * width, (first + count) * width), [count, width]);
      outputs.push((await session.run({ windows }))[session.outputNames[0]].data);
    }
    return { first: [...outputs[0].slice(0, 64)] };
  });
}
