// Keeps copies apart. They share one realm, since in a context of its own a copy would find that
// Node's errors and buffers fail `instanceof`. So what a copy changes is swapped out after its step.

import { Console } from "node:console";
import { EventEmitter } from "node:events";
import http from "node:http";
import net from "node:net";

import { host, perCopy } from "./host.mjs";

const LISTENING = [
  "on",
  "once",
  "addListener",
  "prependListener",
  "prependOnceListener",
  "off",
  "removeListener",
  "removeAllListeners",
];

const pristine = new Map(); // for each object that is swapped, its properties before any copy ran
const builtIns = new Map(); // the same, for those that are too many to swap at each step
let stuck = false; // a change could not be undone
const {
  keepAlive,
  scheduling,
  options: { timeout },
} = http.globalAgent;

const own = perCopy(() => ({
  objects: new Set([globalThis]),
  changes: [],
  agent: new http.Agent({ keepAlive, scheduling, timeout }),
}));

/** What the running copy has asked for with `process.on`. */
export const processListeners = perCopy(() => new EventEmitter());

/** Makes what the running copy changes in `object`, such as one of Node's modules, its own. */
export function isolate(object) {
  if (!pristine.has(object)) pristine.set(object, propertiesOf(object));
  own().objects.add(object);
  return object;
}

/** @param {import("./host.mjs").Copy} copy */
export function switchTo(copy) {
  if (copy === host.copy) return;
  const leaving = own();
  leaving.agent = http.globalAgent;
  leaving.changes = [...leaving.objects].flatMap((object) =>
    changesTo(object, pristine.get(object)),
  );
  for (const { object, key } of leaving.changes) define(object, key, pristine.get(object).get(key));
  host.copy = copy;
  for (const { object, key, property } of own().changes) define(object, key, property);
  http.globalAgent = own().agent;
}

/** Whether no copy has changed a built-in class or object, as a polyfill does for good. */
export function isPristine() {
  const changes = [...builtIns].flatMap(([object, before]) => changesTo(object, before));
  // Node itself changes the private state of `process` and of its output.
  const isPrivate = ({ object, key }) =>
    object instanceof EventEmitter && /^(_|Symbol\()/.test(String(key));
  return !stuck && changes.every(isPrivate);
}

/** Call it last: what is there by then counts as untouched. */
export function install() {
  const { env, stdout, stderr } = process;
  for (const output of [stdout, stderr]) output._handle?.setBlocking(true); // or a flood is buffered
  const variables = { ...env };
  defineOwn(process, "env", () => ({ ...variables }));
  defineOwn(globalThis, "console", () => new Console({ stdout, stderr, colorMode: false }));
  for (const name of LISTENING) {
    process[name] = (...args) => processListeners()[name](...args) && process;
  }
  Object.defineProperty(process, "pid", { value: 2 });
  hideGarbageCollection();
  const globals = Object.values(Object.getOwnPropertyDescriptors(globalThis)).map(
    ({ value }) => value,
  );
  const lazyGlobals = [process, AbortSignal, AbortController, Buffer, crypto, performance];
  const classes = [http.ClientRequest, http.IncomingMessage, http.Agent, net.Socket];
  for (const value of [...globals, ...lazyGlobals, ...classes, stdout, stderr]) {
    if (value !== globalThis) watch(value);
  }
  pristine.set(globalThis, propertiesOf(globalThis));
}

/** Notes the properties of an object, of its `prototype`, and of all that they inherit from. */
function watch(object) {
  if (Object(object) !== object || builtIns.has(object)) return;
  builtIns.set(object, propertiesOf(object));
  watch(Object.getPrototypeOf(object));
  watch(object.prototype);
}

// The collector runs when it likes. Undici closes a connection when it takes an unread response.
function hideGarbageCollection() {
  globalThis.FinalizationRegistry = class FinalizationRegistry {
    register() {}
    unregister() {
      return false;
    }
  };
  globalThis.WeakRef = class WeakRef {
    #target;
    constructor(target) {
      this.#target = target;
    }
    deref() {
      return this.#target;
    }
  };
  // Node's own keeps each signal that has a listener, and so the whole of a killed copy.
  AbortSignal.any = (signals) => {
    const sources = [...signals];
    const controller = new AbortController();
    const abort = () => {
      for (const source of sources) source.removeEventListener("abort", abort);
      controller.abort(sources.find((source) => source.aborted).reason);
    };
    if (sources.some((source) => source.aborted)) abort();
    else for (const source of sources) source.addEventListener("abort", abort);
    return controller.signal;
  };
}

function defineOwn(object, name, create) {
  const holder = perCopy(() => ({ value: create() }));
  Object.defineProperty(object, name, {
    configurable: true,
    get: () => holder().value,
    set: (value) => void (holder().value = value),
  });
}

function propertiesOf(object) {
  return new Map(
    Reflect.ownKeys(object).map((key) => [key, Object.getOwnPropertyDescriptor(object, key)]),
  );
}

function changesTo(object, before) {
  const changes = [];
  let kept = 0;
  for (const key of Reflect.ownKeys(object)) {
    const property = Object.getOwnPropertyDescriptor(object, key);
    const old = before.get(key);
    if (old) kept++;
    if (!old || !Object.is(old.value, property.value) || old.get !== property.get) {
      changes.push({ object, key, property });
    }
  }
  if (kept === before.size) return changes;
  const deleted = [...before.keys()].filter((key) => !Object.hasOwn(object, key));
  return [...changes, ...deleted.map((key) => ({ object, key }))];
}

function define(object, key, property) {
  if (
    property ? Reflect.defineProperty(object, key, property) : Reflect.deleteProperty(object, key)
  )
    return;
  // Undici's global dispatcher cannot be deleted, but it can be emptied.
  if (!Reflect.set(object, key, property?.value)) stuck = true;
}
