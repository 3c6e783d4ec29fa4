// Browsers expose a dropped directory only through callbacks, which are simpler here than in Rust.

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<FileSystemEntry[]>}
 */
async function listEntries(entry) {
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {FileSystemEntry[]} */
  const entries = [];
  // `readEntries` returns one batch per call, and an empty batch at the end.
  for (let previousCount = -1; entries.length > previousCount; ) {
    previousCount = entries.length;
    entries.push(...(await new Promise((resolve, reject) => reader.readEntries(resolve, reject))));
  }
  return entries.filter(({ name }) => !name.startsWith("."));
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<File>} The file, with its relative path as its name.
 */
async function getFile(entry) {
  /** @type {File} */
  const file = await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject));
  return new File([file], entry.fullPath.slice(1));
}

/**
 * Lists the files in `root`, to the same depth as the CLI. The engine selects the data files.
 * @param {FileSystemEntry} root
 * @returns {Promise<File[]>}
 */
async function listFiles(root) {
  /** @type {FileSystemEntry[]} */
  let files = [];
  let directories = [root];
  for (let depth = 1; depth <= 6 && files.length <= 50_000; depth++) {
    const entries = (await Promise.all(directories.map(listEntries))).flat();
    files = files.concat(entries.filter(({ isFile }) => isFile));
    directories = entries.filter(({ isDirectory }) => isDirectory);
  }
  return Promise.all(files.map(getFile));
}

/**
 * Returns the dropped files, including those in dropped directories. Must be called during the drop event.
 * @param {DataTransfer} transfer
 * @returns {Promise<File[]>}
 */
export async function getDroppedFiles(transfer) {
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  const files = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? listFiles(entry) : (item.getAsFile() ?? []);
  });
  return (await Promise.all(files)).flat();
}

/**
 * Opens a directory picker, the keyboard alternative to dropping a directory.
 * @returns {Promise<File[]>} Its files, with their paths as their names; none if the user cancels.
 */
export async function pickDirectory() {
  const input = Object.assign(document.createElement("input"), { type: "file", webkitdirectory: true });
  await new Promise((resolve) => {
    input.onchange = input.oncancel = resolve;
    input.click();
  });
  const files = [...(input.files ?? [])].filter(({ webkitRelativePath }) => !webkitRelativePath.includes("/."));
  return files.map((file) => new File([file], file.webkitRelativePath));
}
