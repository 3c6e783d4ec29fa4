// Caches one complete release. A new one activates only when no tab uses the old, so it never interrupts a run.
// This worker is outside the page's content security policy, and fetches nothing but the files below.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
// scripts/assemble_site.py fills these in.
const RELEASE = "{{release}}";
/** @type {Record<string, string>} Each file's path and hash. */
const HASHES = JSON.parse("{{hashes}}");

const { scope } = worker.registration;
// Other sites, and other copies of this one, may share the origin.
const CACHE_PREFIX = `evofa ${scope} `;
const CACHE_NAME = CACHE_PREFIX + RELEASE;

/** @type {(path: string) => boolean} */
const isOnDemand = (path) => path.includes("engine-webgpu");

/** @type {(path: string) => Promise<Response>} The integrity check rejects a truncated file or another release's. */
const fetchVerified = (path) =>
  fetch(scope + path, { integrity: HASHES[path], cache: path.startsWith(RELEASE) ? "default" : "no-cache" });

const openCache = async () => caches.open(CACHE_NAME);

/** @returns {Promise<string[]>} */
const listOtherCaches = async () =>
  (await caches.keys()).filter((name) => name.startsWith(CACHE_PREFIX) && name !== CACHE_NAME);

/** @type {(withWebgpu: boolean) => Promise<void>} Caches this release's missing files. */
async function cacheRelease(withWebgpu) {
  const cache = await openCache();
  const paths = ["", ...Object.keys(HASHES).filter((path) => withWebgpu || !isOnDemand(path))];
  const cacheFile = async (/** @type {string} */ path) => {
    if (await cache.match(scope + path)) return;
    const response = await fetchVerified(path);
    // Hosts may inject content into index.html, so it is verified by its release ID instead of a hash.
    if (!path && !(await response.clone().text()).includes(RELEASE))
      throw new Error("index.html is from another release");
    await cache.put(scope + path, response);
  };
  await Promise.all(paths.map(cacheFile));
}

async function handleInstall() {
  const cached = await Promise.all((await listOtherCaches()).map(async (name) => (await caches.open(name)).keys()));
  await cacheRelease(cached.flat().some(({ url }) => isOnDemand(url)));
}

async function handleActivate() {
  await Promise.all((await listOtherCaches()).map((name) => caches.delete(name)));
  await worker.clients.claim();
}

/** @type {(path: string) => Promise<Response>} */
async function handleFetch(path) {
  // Cache storage can fail after installation, as when the user blocks site data. The network then serves the page.
  const cache = await openCache().catch(() => {});
  const cached = await cache?.match(scope + path).catch(() => {});
  if (cached) return cached;
  const response = await fetchVerified(path);
  // A failed cache write is ignored. index.html is cached only by `cacheRelease`, which verifies it.
  if (path) await cache?.put(scope + path, response.clone()).catch(() => {});
  return response;
}

worker.addEventListener("install", (event) => event.waitUntil(handleInstall()));
worker.addEventListener("activate", (event) => event.waitUntil(handleActivate()));
worker.addEventListener("message", (event) => {
  const makeReply = (/** @type {boolean} */ isCached) => () => event.ports[0].postMessage(isCached);
  event.waitUntil(cacheRelease(event.data).then(makeReply(true), makeReply(false)));
});
worker.addEventListener("fetch", (event) => {
  const [url] = event.request.url.split(/[?#]/);
  const path = url.slice(scope.length).replace(/^index\.html$/, "");
  if (url.startsWith(scope) && (path === "" || Object.hasOwn(HASHES, path))) event.respondWith(handleFetch(path));
});
