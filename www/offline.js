// Registers the service worker and reports its state.

/**
 * @param {boolean} withWebgpu Whether to cache the large WebGPU engine too.
 * @param {(state: "preparing" | "ready" | "update" | "unavailable") => void} onStateChange
 */
export async function registerServiceWorker(withWebgpu, onStateChange) {
  try {
    onStateChange("preparing");
    const container = navigator.serviceWorker;
    const registration = await container.register("sw.js");
    const reportUpdate = () => registration.waiting && registration.active && onStateChange("update");
    const watchInstallation = () => registration.installing?.addEventListener("statechange", reportUpdate);
    registration.addEventListener("updatefound", watchInstallation);
    watchInstallation();
    await new Promise((resolve, reject) => {
      if (registration.active?.state === "activated") resolve(null);
      const worker = registration.installing ?? registration.waiting ?? registration.active;
      worker?.addEventListener("statechange", () => {
        if (worker.state === "activated") resolve(null);
        if (worker.state === "redundant") reject();
      });
    });
    const { port1, port2 } = new MessageChannel();
    registration.active?.postMessage(withWebgpu, [port2]);
    const isCached = await new Promise((resolve) => {
      port1.onmessage = ({ data }) => resolve(data);
    });
    onStateChange(registration.waiting ? "update" : isCached ? "ready" : "unavailable");
  } catch {
    onStateChange("unavailable");
  }
}
