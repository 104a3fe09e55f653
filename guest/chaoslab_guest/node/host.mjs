// What every part of the Node guest shares: the line to the lab, and the copy that is running.
// One copy runs at a time, and a step ends only when it is idle. So whatever code runs is its code.

import fs from "node:fs";
import { inspect } from "node:util";

const { readSync, writeSync } = fs;
const { reallyExit } = process;
const LAB = Number(process.argv[2]);
const OWN_FOLDER = new URL(".", import.meta.url);
const NEWLINE = 10;
const chunk = Buffer.allocUnsafeSlow(1 << 16);

let unread = Buffer.alloc(0);
let outbox = [];

/** One life of one copy of the user's client. */
export class Copy {
  now = 0; // monotonic seconds, which stop during a suspension
  wall = 0; // seconds since the epoch of the run
  launched = { now: 0, wall: 0 };
  seed = "";
  address = new URL("http://unknown.invalid");
  parts = new Map();
}

export const host = { copy: new Copy(), settings: { epoch: 0 } };

/**
 * Makes a function that gives the running copy's own value, which `create` makes at first use.
 * @template T
 * @param {(copy: Copy) => T} create
 * @returns {() => T}
 */
export function perCopy(create) {
  return () => {
    const { copy } = host;
    let part = copy.parts.get(create);
    if (part === undefined) copy.parts.set(create, (part = create(copy)));
    return part;
  };
}

/** Blocks until the lab has sent a line, and gives its value. Ends the process if the lab has gone. */
export function receive() {
  const pieces = [];
  let end;
  while ((end = unread.indexOf(NEWLINE)) < 0) {
    if (unread.length) pieces.push(Buffer.from(unread));
    unread = chunk.subarray(
      0,
      onLine(() => readSync(LAB, chunk, 0, chunk.length, null)),
    );
  }
  const last = unread.subarray(0, end);
  unread = unread.subarray(end + 1);
  return JSON.parse((pieces.length ? Buffer.concat([...pieces, last]) : last).toString());
}

/** Adds a message to the answer to this step. */
export function send(...message) {
  outbox.push(message);
}

/** @param {number | null} nextTimer */
export function answer(nextTimer) {
  const line = Buffer.from(`${JSON.stringify([nextTimer, outbox], wellFormed)}\n`);
  outbox = [];
  for (let at = 0; at < line.length;) at += onLine(() => writeSync(LAB, line, at));
}

/** Ends the run with `text`. It never returns, so no `catch` of the user's can hide it. */
export function stop(text) {
  send("stop", text);
  answer(null);
  reallyExit(2);
}

/** Stops the run because the client did `what`, and names the line that did it. */
export function refuse(what, wayOut) {
  Error.stackTraceLimit = 100;
  const frames = usersLines(new Error().stack).slice(1);
  const frame = frames.find((line) => !line.includes("/node_modules/")) ?? frames[0];
  const where = frame ? `\n${frame}` : "";
  stop(`The client ${what}, which the virtual clock cannot follow.${where}\n${wayOut}`);
}

/** An error as Node would print it, without the frames of Node and of the lab. */
export function describe(error, depth = 0) {
  if (typeof error?.stack !== "string") return inspect(error);
  const cause = error.cause && depth < 5 ? `\nCaused by ${describe(error.cause, depth + 1)}` : "";
  return usersLines(error.stack).join("\n") + cause;
}

function usersLines(stack) {
  const foreign = /^\s+at (.*\()?(async )?(node:|<anonymous>|index \d)/;
  return stack.split("\n").filter((line) => !foreign.test(line) && !line.includes(OWN_FOLDER));
}

// The lab's JSON reader refuses half a surrogate pair.
function wellFormed(_, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}

function onLine(transfer) {
  for (;;) {
    try {
      return transfer() || reallyExit(0);
    } catch (error) {
      if (error.code !== "EINTR") reallyExit(0);
    }
  }
}
