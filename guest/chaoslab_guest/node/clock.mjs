// Each copy's timers and clocks, on virtual time.

import { AsyncResource } from "node:async_hooks";
import os from "node:os";
import timers from "node:timers";
import promises from "node:timers/promises";
import { promisify } from "node:util";

import { host, perCopy } from "./host.mjs";

const LONGEST_DELAY = 2 ** 31 - 1;
const ROUNDING = 1e-7; // seconds that the lab's sums may be out by

// `waiting` is sorted, with the next to fire last. `numbered` has those whose ID was asked for.
const schedule = perCopy(() => ({ waiting: [], numbered: new Map(), made: 0 }));

/** What `setTimeout` and `setInterval` return, with the methods of Node's own. */
class Timeout {
  #schedule = schedule();
  #id = ++this.#schedule.made;
  #context = new AsyncResource("Timeout");
  #callback;
  #arguments;
  #delay;
  #repeats;
  #referenced = true;
  #cleared = false;
  due = null;

  constructor(callback, delay, args, repeats) {
    if (typeof callback !== "function") {
      const error = new TypeError('The "callback" argument must be of type function.');
      throw Object.assign(error, { code: "ERR_INVALID_ARG_TYPE" });
    }
    this.#callback = callback;
    this.#arguments = args;
    this.#delay = (delay >= 1 && delay <= LONGEST_DELAY ? Math.trunc(delay) : 1) / 1000;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh() {
    if (this.#cleared) return this;
    this.#leave();
    this.due = host.copy.now + this.#delay;
    this.#schedule.waiting.splice(this.#firstNotLater(), 0, this);
    return this;
  }

  close() {
    this.#cleared = true;
    this.#leave();
    this.#schedule.numbered.delete(this.#id);
    return this;
  }

  fire() {
    if (this.#repeats) this.refresh();
    else {
      this.#leave();
      this.#schedule.numbered.delete(this.#id);
    }
    this.#context.runInAsyncScope(this.#callback, this, ...this.#arguments);
  }

  // An app lives until it is killed, so an unreferenced timer fires like any other.
  ref() {
    this.#referenced = true;
    return this;
  }

  unref() {
    this.#referenced = false;
    return this;
  }

  hasRef() {
    return this.#referenced;
  }

  [Symbol.toPrimitive]() {
    this.#schedule.numbered.set(this.#id, this);
    return this.#id;
  }

  [Symbol.dispose]() {
    this.close();
  }

  #leave() {
    if (this.due === null) return;
    const { waiting } = this.#schedule;
    waiting.splice(waiting.at(-1) === this ? -1 : waiting.indexOf(this, this.#firstNotLater()), 1);
    this.due = null;
  }

  #firstNotLater() {
    const { waiting } = this.#schedule;
    let [low, high] = [0, waiting.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (waiting[middle].due > this.due) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

export function setTimeout(callback, delay, ...args) {
  return new Timeout(callback, delay, args, false);
}

function setInterval(callback, delay, ...args) {
  return new Timeout(callback, delay, args, true);
}

export function clearTimeout(timer) {
  (timer instanceof Timeout ? timer : schedule().numbered.get(Number(timer)))?.close();
}

/** @returns {number | null} when the running copy's next timer is due, in monotonic seconds */
export function nextTimer() {
  return schedule().waiting.at(-1)?.due ?? null;
}

/** @returns {Timeout | undefined} the running copy's next timer, if its time has come */
export function dueTimer() {
  const next = schedule().waiting.at(-1);
  return next?.due <= host.copy.now + ROUNDING ? next : undefined;
}

export function install() {
  const functions = { setTimeout, setInterval, clearTimeout, clearInterval: clearTimeout };
  Object.assign(globalThis, functions);
  Object.assign(timers, functions);
  Object.assign(promises, { setTimeout: sleep, setInterval: ticks });
  promises.scheduler.wait = (delay, options) => sleep(delay, undefined, options);
  setTimeout[promisify.custom] = sleep;
  AbortSignal.timeout = timeoutSignal;
  // Node would put an unreferenced immediate off until another copy's step.
  const immediate = setImmediate(() => {});
  clearImmediate(immediate);
  Object.getPrototypeOf(immediate).unref = function () {
    return this;
  };
  installWallClock();
  installMonotonicClock();
}

function wallTime() {
  return Math.round(host.settings.epoch * 1000) + Math.floor((host.copy.wall + ROUNDING) * 1000);
}

function installWallClock() {
  const RealDate = Date;
  RealDate.now = wallTime;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: () => new RealDate(wallTime()).toString(),
    construct: (_, args, made) =>
      Reflect.construct(RealDate, args.length ? args : [wallTime()], made),
  });
  const formats = Intl.DateTimeFormat.prototype;
  const { formatToParts } = formats;
  const format = Object.getOwnPropertyDescriptor(formats, "format").get;
  formats.formatToParts = function (date = wallTime()) {
    return formatToParts.call(this, date);
  };
  Object.defineProperty(formats, "format", {
    get() {
      return (date = wallTime()) => format.call(this)(date);
    },
  });
}

function installMonotonicClock() {
  const nanoseconds = () => Math.round(host.copy.now * 1e9);
  // As in a process that has just started, `performance.now()` and the uptime count from the launch.
  const uptime = () => (nanoseconds() - Math.round(host.copy.launched.now * 1e9)) / 1e9;
  process.uptime = uptime;
  os.uptime = () => host.copy.now;
  process.hrtime = ([seconds, rest] = [0, 0]) => {
    const passed = nanoseconds() - seconds * 1e9 - rest;
    return [Math.floor(passed / 1e9), passed % 1e9];
  };
  process.hrtime.bigint = () => BigInt(nanoseconds());
  const now = () => Math.round(uptime() * 1e9) / 1e6;
  const { mark, measure } = performance;
  Object.defineProperties(Object.getPrototypeOf(performance), {
    now: { value: now },
    timeOrigin: { get: () => (host.settings.epoch + host.copy.launched.wall) * 1000 },
    mark: {
      value: (name, options) => mark.call(performance, name, { startTime: now(), ...options }),
    },
    measure: {
      value(name, start = 0, end = now()) {
        const span = typeof start === "object" ? start : { start, end };
        const isOpen = span.end === undefined && span.duration === undefined;
        return measure.call(performance, name, isOpen ? { ...span, end } : span);
      },
    },
    markResourceTiming: { value() {} }, // one buffer would hold the requests of every copy
  });
}

function sleep(delay, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    const abort = () => {
      timer.close();
      const error = new Error("The operation was aborted", { cause: signal.reason });
      reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    }, delay);
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort, { once: true });
  });
}

async function* ticks(delay, value, options) {
  let missed = 0;
  const timer = setInterval(() => missed++, delay);
  try {
    for (;;) {
      while (!missed) await sleep(Math.round((timer.due - host.copy.now) * 1000), null, options);
      missed--;
      yield value;
    }
  } finally {
    timer.close();
  }
}

function timeoutSignal(delay) {
  if (typeof delay !== "number")
    throw new TypeError('The "delay" argument must be of type number.');
  if (!Number.isInteger(delay) || delay < 0) {
    throw new RangeError(
      `The value of "delay" must be a whole number, 0 or more. Received ${delay}`,
    );
  }
  const controller = new AbortController();
  const reason = () => new DOMException("The operation was aborted due to timeout", "TimeoutError");
  setTimeout(() => controller.abort(reason()), delay);
  return controller.signal;
}
