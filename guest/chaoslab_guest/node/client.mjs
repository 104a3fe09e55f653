// The contract with the user's module: `launch(device)`, `tap(operation, body)`, and optionally
// `cameBack()` and `wentAway()`.

import { describe, host, perCopy, send, stop } from "./host.mjs";
import { processListeners } from "./isolation.mjs";
import { load } from "./modules.mjs";

const STACK = `undici ${process.versions.undici} on Node ${process.versions.node}`;

// `queued` holds the calls that come before `launch` has finished.
const app = perCopy(() => ({ exports: undefined, queued: [] }));

/** Imports the running copy's module, and launches it. */
export async function start({ address, headers = {}, storage = {} }) {
  host.copy.address = new URL(address);
  const own = app();
  const exports = await importClient(host.settings.entry);
  send("stack", STACK);
  try {
    await exports.launch({ address, headers, storage: createStorage(storage), show });
  } catch (error) {
    crash(error);
  }
  own.exports = exports;
  for (const args of own.queued.splice(0)) call(...args);
}

/** Calls one of the module's functions, if it has it, and does not wait for it. */
export async function call(name, ...args) {
  const { exports, queued } = app();
  if (!exports) return void queued.push([name, ...args]);
  try {
    await exports[name]?.(...args);
  } catch (error) {
    crash(error);
  }
}

/** Reports an error that nothing caught, unless the copy listens for `event` on `process`. */
export function crash(error, event = "unhandledRejection") {
  const listeners = processListeners();
  try {
    if (listeners.emit(event, error) || listeners.emit("uncaughtException", error, event)) return;
  } catch (another) {
    error = another;
  }
  send("crash", describe(error));
}

async function importClient(entry) {
  const namespace = await load(entry).catch((error) =>
    stop(`${entry} failed to import.\n${describe(error)}`),
  );
  const exports = "launch" in namespace ? namespace : (namespace.default ?? namespace);
  for (const name of ["launch", "tap"]) {
    if (typeof exports[name] !== "function") {
      stop(
        `${entry} exports no function ${name}. A client needs launch(device) and tap(operation, body).`,
      );
    }
  }
  return exports;
}

function show(operation, status, job, progress) {
  // Copied now, so that the caller gets the error for what JSON cannot hold.
  send("show", ...JSON.parse(JSON.stringify([operation, status, job, progress])));
}

/** Like `localStorage`: its items are also its properties. The lab is told of each change. */
function createStorage(saved) {
  const items = new Map(Object.entries(saved));
  const methods = {
    getItem: (name) => items.get(String(name)) ?? null,
    setItem(name, text) {
      items.set(String(name), String(text));
      send("store", String(name), String(text));
    },
    removeItem(name) {
      if (items.delete(String(name))) send("store", String(name), null);
    },
    clear: () => [...items.keys()].forEach(methods.removeItem),
    key: (index) => [...items.keys()][index] ?? null,
    get length() {
      return items.size;
    },
  };
  return new Proxy(Object.create(methods), {
    get: (target, name) => (name in target ? target[name] : items.get(name)),
    set: (_, name, text) => methods.setItem(name, text) ?? true,
    deleteProperty: (_, name) => methods.removeItem(name) ?? true,
    has: (target, name) => name in target || items.has(name),
    ownKeys: () => [...items.keys()],
    getOwnPropertyDescriptor: (_, name) =>
      items.has(name)
        ? { value: items.get(name), writable: true, enumerable: true, configurable: true }
        : undefined,
  });
}
