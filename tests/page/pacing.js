// Keeps a job running regardless of machine speed.

/** Delays the next job of `kind` on its way to a worker. Returns functions that wait for that job and that send it. */
export async function holdNextJob(page, kind) {
  const held = await page.evaluateHandle((kind) => {
    const [{ postMessage }, held] = [Worker.prototype, {}];
    Worker.prototype.postMessage = function (...message) {
      if (!message[0]?.Ok?.kind?.[kind]) return postMessage.apply(this, message);
      Worker.prototype.postMessage = postMessage;
      held.send = () => postMessage.apply(this, message);
    };
    return held;
  }, kind);
  const waitUntilHeld = () => page.waitForFunction((held) => "send" in held, held);
  return { waitUntilHeld, release: () => waitUntilHeld().then(() => held.evaluate((held) => held.send())) };
}

/**
 * Queues a worker's messages after its first progress or result of `kind`, for the session at `index` if that is given.
 * Returns a function that flushes them. It affects only workers that start afterwards.
 */
export async function holdMessagesAfter(page, kind, index) {
  const release = await page.evaluateHandle(
    ([kind, index]) => {
      let [heldWorker, queue] = [undefined, []];
      const isMatch = (message) => message && (index === undefined || Number(message.index) === index);
      globalThis.Worker = class extends Worker {
        constructor(...options) {
          super(...options);
          this.addEventListener("message", (event) => {
            if (queue && heldWorker === this) {
              event.stopImmediatePropagation();
              queue.push(event.data);
            } else if (isMatch((event.data.Ok?.Progress ?? event.data.Ok?.Finished)?.[kind])) heldWorker ??= this;
          });
        }
      };
      return () => {
        const messages = queue;
        queue = undefined;
        for (const data of messages) heldWorker.dispatchEvent(new MessageEvent("message", { data }));
      };
    },
    [kind, index],
  );
  return () => release.evaluate((release) => release());
}

/** Holds a study's messages after its first unit. Selecting a device replaces the worker that is already running. */
export async function holdStudyAfterFirstUnit(page) {
  const release = await holdMessagesAfter(page, "UnitDone");
  await page.locator("select[name=device]:visible").selectOption("cpu");
  return release;
}

/** Advances each new worker's clock 50 ms per `Date.now()` call, so training reports progress every few episodes. */
export const accelerateWorkerClock = (page) =>
  page.evaluate(() => {
    const clock = "{ let now = Date.now(); Date.now = () => (now += 50); }";
    globalThis.Blob = class extends Blob {
      constructor(parts, options) {
        super(options?.type === "text/javascript" ? [clock, ...parts] : parts, options);
      }
    };
  });
