// `fetch`, `EventSource` and `WebSocket`: an instance for each copy of the undici inside this Node.
// Node's own instance has one pool and one set of timers, which all copies would share.

import http from "node:http";
import { createRequire } from "node:module";
import vm from "node:vm";

import { clearTimeout, setTimeout } from "./clock.mjs";
import { perCopy, stop } from "./host.mjs";

const NAME = "internal/deps/undici/undici";
const CLASSES = [
  "FormData",
  "Headers",
  "Request",
  "Response",
  "MessageEvent",
  "WebSocket",
  "EventSource",
];

const source = process.binding("natives")[NAME];
const require = createRequire(import.meta.url);
let evaluate;

const undici = perCopy(() => {
  evaluate ??= vm.compileFunction(
    `${source}\nreturn typeof require_timers === "function" && require_timers();`,
    ["module", "exports", "require"],
    { filename: `node:${NAME}` },
  );
  const module = { exports: {} };
  const timers = evaluate(module, module.exports, require);
  // Its coarse timers would cost two steps a second for as long as a stream is open.
  if (timers) {
    Object.assign(timers, { setTimeout, clearTimeout });
    Object.assign(timers, { setFastTimeout: setTimeout, clearFastTimeout: clearTimeout });
  }
  return module.exports;
});

export function install() {
  if (!source?.includes("EventSource")) {
    stop(`${process.execPath} keeps its undici elsewhere. Use a build of Node from nodejs.org.`);
  }
  // Node's own instance leaves its pool where every other looks for one, whenever it is loaded.
  void globalThis.Response;
  for (const symbol of Object.getOwnPropertySymbols(globalThis)) {
    if (symbol.description.startsWith("undici.globalDispatcher")) globalThis[symbol] = undefined;
  }
  globalThis.fetch = function fetch(input, init = undefined) {
    return undici().fetch(input, init);
  };
  for (const name of [...CLASSES, "CloseEvent"]) {
    if (name in globalThis || CLASSES.includes(name)) offer(globalThis, name);
    if (name in http) offer(http, name);
  }
}

function offer(owner, name) {
  Object.defineProperty(owner, name, {
    configurable: true,
    get: () => undici()[name],
    set: (value) => Object.defineProperty(owner, name, { value, writable: true }),
  });
}
