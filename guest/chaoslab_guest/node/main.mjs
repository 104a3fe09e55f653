// The Node guest: it runs copies of a user's JavaScript client in lock-step with the lab.
//
// It reads the lab's socket with blocking calls, and all timers and connections are virtual. So
// Node's event loop holds only the running copy's work, and that copy is idle when it is empty.
//
// After a run, the message `retire` drops every copy. If the answer is `reusable`, the lab may send
// the settings of another run.

import * as background from "./background.mjs";
import * as client from "./client.mjs";
import * as clock from "./clock.mjs";
import * as guards from "./guards.mjs";
import { answer, Copy, host, receive, send, stop } from "./host.mjs";
import * as isolation from "./isolation.mjs";
import * as modules from "./modules.mjs";
import * as randomness from "./randomness.mjs";
import * as sockets from "./sockets.mjs";
import * as undici from "./undici.mjs";

const MOST_KEPT_BYTES = 400e6; // a process that has grown past this is not used for another run

const { setImmediate } = globalThis;
const { chdir, memoryUsage } = process;
const nobody = host.copy;
const copies = new Map();
let inbox; // the messages of the step under way that are not yet handled, the next one last

const HANDLERS = {
  start(seed, options) {
    const { now, wall } = host.copy;
    Object.assign(host.copy, { seed, launched: { now, wall } });
    client.start(options);
  },
  tap: (operation, body) => client.call("tap", operation, body),
  came_back: () => client.call("cameBack"),
  went_away: () => client.call("wentAway"),
  opened: (number) => sockets.deliver("opened", number),
  data: (number, text) => sockets.deliver("data", number, text),
  close: (number) => sockets.deliver("close", number),
  reset: (number, code) => sockets.deliver("reset", number, code),
};

/** Runs whenever the event loop is empty. It starts the next piece of work, or ends the step. */
function advance() {
  for (;;) {
    const work = inbox && nextWork();
    if (work) return void setImmediate(work);
    if (inbox) answer(clock.nextTimer());
    inbox = beginStep(receive());
  }
}

function nextWork() {
  const result = background.nextResult();
  if (result) return result;
  const timer = clock.dueTimer();
  if (timer) return () => timer.fire();
  if (!inbox.length) return undefined;
  const [kind, ...args] = inbox.pop();
  if (!HANDLERS[kind]) stop(`The Node guest does not know the lab's message "${kind}".`);
  return () => HANDLERS[kind](...args);
}

/** Takes a line from the lab. Gives the messages to handle, or nothing if it needs no answer. */
function beginStep(line) {
  if (!Array.isArray(line)) {
    host.settings = line;
    chdir(line.folder);
    modules.noticeEdits();
    performance.clearMarks();
    performance.clearMeasures();
    return undefined;
  }
  const [number, now, wall, messages] = line;
  const has = (wanted) => messages.some(([kind]) => kind === wanted);
  if (has("retire")) {
    [...copies.keys()].forEach(kill);
    const small = memoryUsage.rss() < MOST_KEPT_BYTES;
    if (small && isolation.isPristine()) send("reusable");
    return [];
  }
  if (has("kill")) {
    kill(number);
    return [];
  }
  if (!copies.has(number)) copies.set(number, new Copy());
  isolation.switchTo(copies.get(number));
  Object.assign(host.copy, { now, wall });
  return messages.reverse();
}

function kill(number) {
  if (copies.has(number)) {
    isolation.switchTo(copies.get(number));
    sockets.release();
    copies.delete(number);
  }
  isolation.switchTo(nobody);
}

process.on("beforeExit", advance);
process.on("uncaughtException", (error) => client.crash(error, "uncaughtException"));
process.on("unhandledRejection", (error) => client.crash(error, "unhandledRejection"));
for (const part of [clock, randomness, sockets, undici, background, guards, modules, isolation]) {
  part.install();
}
