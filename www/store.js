// The user's saved work, in IndexedDB (docs/reports.md). Each change is one atomic transaction.

const DATABASE_NAME = "evofa";
/** @typedef {{ key: string, title: string, name: string, saved: number, label?: string, edits?: unknown[] }} Item */

/**
 * The items deleted since the page loaded, with their contents, so that deletion can be undone.
 * @type {Map<string, [Item, Uint8Array]>}
 */
const deletedItems = new Map();

/**
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(items: IDBObjectStore, contents: IDBObjectStore) => IDBRequest<T>[]} makeRequests
 * @returns {Promise<T[]>}
 */
async function runTransaction(mode, makeRequests) {
  try {
    /** @type {IDBDatabase} */
    const database = await new Promise((resolve, reject) => {
      const request = indexedDB.open(DATABASE_NAME, 1);
      request.onupgradeneeded = () => ["items", "contents"].map((name) => request.result.createObjectStore(name));
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
    return await new Promise((resolve, reject) => {
      const transaction = database.transaction(["items", "contents"], mode, { durability: "strict" });
      const requests = makeRequests(transaction.objectStore("items"), transaction.objectStore("contents"));
      transaction.oncomplete = () => resolve(requests.map(({ result }) => result));
      transaction.onabort = () => reject(transaction.error);
      database.close();
    });
  } catch (error) {
    const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
    const cause = isFull ? "the disk, or this browser's share of it, is full" : `the browser refused (${error})`;
    throw new Error(`Saved work was not changed: ${cause}. What is on the page is still there; export it to keep it.`);
  }
}

/** Checks without opening the database, which would create it. */
const databaseExists = async () => (await indexedDB.databases()).some(({ name }) => name === DATABASE_NAME);

/** @returns {Promise<{ key: string, title: string, savedAt: string, isDeleted: boolean }[]>} Newest first. */
export async function listItems() {
  if (!(await databaseExists())) return [];
  /** @type {Item[][]} */
  const [items] = await runTransaction("readonly", (items) => [items.getAll()]);
  const deleted = [...deletedItems.values()].flatMap(([item]) =>
    items.some(({ key }) => key === item.key) ? [] : item,
  );
  return [...items, ...deleted]
    .sort((a, b) => b.saved - a.saved)
    .map((item) => ({
      key: item.key,
      title: item.label || item.title,
      savedAt: new Date(item.saved).toLocaleString(),
      isDeleted: deleted.includes(item),
    }));
}

/**
 * Reads the item `key`, and passes it to `update` within the same transaction.
 * @param {string} key
 * @param {(item: Item | undefined, items: IDBObjectStore, contents: IDBObjectStore) => unknown} update
 */
const updateItem = (key, update) =>
  runTransaction("readwrite", (items, contents) => {
    items.get(key).addEventListener("success", function () {
      update(this.result, items, contents);
    });
    return [];
  });

/** @type {(key: string, title: string, name: string, bytes: Uint8Array, edits: unknown[]) => Promise<unknown>} */
export const putItem = (key, title, name, bytes, edits) =>
  updateItem(key, (previous, items, contents) => {
    items.put({ ...previous, key, title, name, edits, saved: Date.now() }, key);
    contents.put(bytes, key);
  });

/** @type {(key: string, label: string) => Promise<unknown>} */
export const renameItem = (key, label) => updateItem(key, (item, items) => item && items.put({ ...item, label }, key));

/** Without persistence, the browser may evict the database. */
export const requestPersistence = async () => navigator.storage?.persist();

/** @type {(key: string) => Promise<[File, unknown[]] | undefined>} The item's file and manifest edits. */
export async function getItem(key) {
  const [item, bytes] = (await databaseExists())
    ? await runTransaction("readonly", (...stores) => stores.map((store) => store.get(key)))
    : [];
  return item && [new File([bytes], item.name), item.edits ?? []];
}

/** @type {(key: string) => Promise<void>} */
export async function deleteItem(key) {
  const [item, bytes] = await runTransaction("readwrite", (...stores) => {
    const requests = stores.map((store) => store.get(key));
    for (const store of stores) store.delete(key);
    return requests;
  });
  if (item) deletedItems.set(key, [item, bytes]);
}

/** @type {(key: string) => Promise<void>} */
export async function restoreItem(key) {
  const [item, bytes] = deletedItems.get(key) ?? [];
  // An item that was saved again in the meantime is newer.
  await updateItem(key, (newer, items, contents) => item && !newer && [items.put(item, key), contents.put(bytes, key)]);
  deletedItems.delete(key);
}
