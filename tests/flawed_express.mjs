// The example API with the flaws named in FLAWS. Each wraps or replaces a part of the sound code.
import { once } from "node:events";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

import { createApp } from "../examples/express/app.js";
import { Exports } from "../examples/express/exports.js";

const express = createRequire(new URL("../examples/express/", import.meta.url))("express");
const exports = new Exports(Number(process.env.JOB_SECONDS));
const front = express();
const options = { heartbeatSeconds: Number(process.env.HEARTBEAT_SECONDS) };

function wrap(object, method, wrapper) {
  const sound = object[method].bind(object);
  object[method] = (...given) => wrapper(sound, ...given);
}

// `change` answers by itself, or calls `next` to go on to the sound route.
function onStream(change) {
  front.get("/exports/:id/stream", (req, res, next) =>
    change({ req, res, next, job: exports.byId.get(req.params.id) }),
  );
}

function onEachJob(change) {
  wrap(exports, "run", (run, job) => {
    change(job);
    return run(job);
  });
}

const open = (res) => res.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
const frame = (name, data) => `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;

async function ending(job) {
  while (!job.ended) await once(job, "event");
}

const flaws = {
  "slow-submit": () =>
    wrap(exports, "submit", async (submit, ...given) => {
      const job = await submit(...given);
      if (job) await ending(job);
      return job;
    }),
  "ignores-keys": () => wrap(exports, "submit", (submit, key, request) => submit(null, request)),
  "runs-again": () =>
    wrap(exports, "submit", (submit, key, request) => {
      if (exports.byKey.has(key)) exports.create(request);
      return submit(key, request);
    }),
  "key-race": () =>
    wrap(exports, "submit", async (submit, key, request) => {
      if (exports.byKey.has(key)) return submit(key, request);
      await sleep(200); // a database round trip between the look-up and the insert
      exports.byKey.delete(key);
      return submit(key, request);
    }),
  "ignores-body": () => (exports.isSame = () => true),
  "forgets-keys": () =>
    wrap(exports, "submit", (submit, key, request) => {
      if (exports.byKey.get(key)?.ended) exports.byKey.delete(key);
      return submit(key, request);
    }),
  "status-reverts": () =>
    front.get("/exports/:id", (req, res, next) => {
      const job = exports.byId.get(req.params.id);
      if (!job?.ended || (job.asked = (job.asked ?? 0) + 1) % 2) return next();
      res.json({ export: { id: job.id, phase: "working", percent: 90 } });
    }),
  "status-stuck": () =>
    front.get("/exports/:id", (req, res, next) => {
      if (!exports.byId.get(req.params.id)?.ended) return next();
      res.json({ export: { id: req.params.id, phase: "working", percent: 90 } });
    }),
  // Without `no-transform`, the real middleware in the sound app compresses the stream.
  compression: () =>
    onStream(({ res, next }) => {
      wrap(res, "setHeader", (set, name, value) =>
        set(name, name === "Cache-Control" ? "no-cache" : value),
      );
      next();
    }),
  buffering: () =>
    onStream(({ res, next }) => {
      const held = [];
      res.write = (part) => held.push(part);
      wrap(res, "end", (end, last = "") => end(held.join("") + last));
      next();
    }),
  "no-replay": () =>
    onStream(({ req, next, job }) => {
      if (job) req.headers["last-event-id"] = String(job.latest.number - job.ended);
      next();
    }),
  "replays-all": () =>
    onStream(({ req, next }) => {
      delete req.headers["last-event-id"];
      next();
    }),
  "silent-when-late": () => onStream(({ res, next, job }) => (job?.ended ? open(res) : next())),
  "streams-unknown-jobs": () => onStream(({ res, next, job }) => (job ? next() : open(res))),
  "no-heartbeat": () => (options.heartbeatSeconds = 1e6),
  // No flaw by itself: nothing happens between a job's start and its end.
  "quiet-jobs": () =>
    onEachJob((job) =>
      wrap(job, "record", (record, phase, percent) => phase === "working" || record(phase, percent)),
    ),
  tutorial: () =>
    onStream(({ res, next, job }) => {
      if (!job) return next();
      open(res);
      res.write(frame("snapshot", job));
      const send = () => res.write(frame("update", job));
      job.on("event", send);
      res.on("close", () => job.off("event", send));
    }),
};

for (const name of process.env.FLAWS.split(",").filter(Boolean)) {
  if (!flaws[name]) throw new Error(`${name} is not one of ${Object.keys(flaws).join(", ")}`);
  flaws[name]();
}
front.use(createApp(exports, options));
const server = front.listen(0, "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
// It must not outlive a test run that is killed.
process.stdin.on("end", () => process.exit()).resume();
