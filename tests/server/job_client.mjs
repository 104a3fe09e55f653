// The JavaScript client's own rules, on a false clock and network. test_demo.py runs it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CLIENT } from "../../tools/validate/clients/sources.js";

const { createJobClient } = await import(CLIENT);
const settle = () => new Promise(setImmediate);
const answer = (status, body, headers) => ({
  ok: status < 300,
  status,
  headers: new Map(Object.entries(headers ?? {})),
  text: async () => (typeof body === "string" ? body : JSON.stringify(body)),
});
const ACCEPTED = answer(202, { jobId: "j", token: "t" });
const SILENCE = null;

function app(t, answers, { disk = new Map(), storage, ...options } = {}) {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const it = { now: 0, disk, sent: [], sources: [], updates: [] };
  it.client = createJobClient({
    storage: {
      getAllKeys: async () => [...disk.keys()],
      getItem: async (name) => disk.get(name),
      setItem: async (name, text) => void disk.set(name, text),
      removeItem: async (name) => void disk.delete(name),
      ...storage,
    },
    EventSource: class extends EventTarget {
      constructor(url) {
        super();
        it.sources.push(Object.assign(this, { url, close: () => (this.closed = true) }));
      }
    },
    fetch: (url, { headers, signal }) =>
      new Promise((resolve, reject) => {
        it.sent.push({ at: it.now, url, key: headers["Idempotency-Key"], saved: disk.size });
        signal.addEventListener("abort", reject);
        const next = answers.length > 1 ? answers.shift() : answers[0];
        if (next !== SILENCE) resolve(next);
      }),
    onUpdate: (update) => it.updates.push(update.status),
    random: () => 0.5,
    ...options,
  });
  it.wait = async (time) => {
    await settle();
    for (const end = it.now + time; it.now < end; await settle()) {
      it.now += 500;
      t.mock.timers.tick(500);
    }
  };
  it.emit = (type, event = {}) =>
    it.sources.at(-1).dispatchEvent(new MessageEvent(type, { data: JSON.stringify(event) }));
  it.gaps = () => it.sent.slice(1).map(({ at }, i) => at - it.sent[i].at);
  return it;
}

test("one key is saved first, and waits are a random share of a capped ceiling", async (t) => {
  const it = app(t, [answer(502, "")]);
  it.client.start({});
  await it.wait(23_000);
  assert.deepEqual(it.gaps(), [500, 1000, 2000, 4000, 7500, 7500]);
  assert.equal(new Set(it.sent.map(({ key }) => key)).size, 1);
  assert.equal(it.sent[0].saved, 1);
});

test("silence, Retry-After and a captive portal are all tried again", async (t) => {
  const busy = answer(429, "", { "Retry-After": "7" });
  const it = app(t, [SILENCE, busy, answer(200, "<html>"), answer(200, {}), ACCEPTED]);
  it.client.start({});
  await it.wait(30_000);
  assert.deepEqual(it.gaps(), [10_500, 8000, 2000, 4000]);
  assert.equal(it.sources.length, 1);
});

test("a refusal is an error, and not a failed job", async (t) => {
  const it = app(t, [answer(422, {})]);
  const { status, httpStatus } = await it.client.start({});
  assert.deepEqual([status, httpStatus, it.sent.length, it.disk.size], ["error", 422, 1, 0]);
});

test("nothing is sent if the key cannot be saved", async (t) => {
  const it = app(t, [ACCEPTED], { storage: { setItem: () => Promise.reject(new Error("full")) } });
  await assert.rejects(it.client.start({}), /full/);
  assert.deepEqual(it.sent, []);
});

test("heartbeats quiet the watchdog, and a new stream has the cursor", async (t) => {
  const it = app(t, [ACCEPTED]);
  const done = it.client.start({});
  await it.wait(0);
  it.emit("message", { eventId: 4, status: "processing", progress: 0.2 });
  await it.wait(30_000);
  it.emit("heartbeat");
  await it.wait(34_500);
  assert.equal(it.sources[0].closed, undefined);
  await it.wait(1000);
  assert.equal(it.sources[1].url, "/jobs/j/events?token=t&lastEventId=4");
  it.emit("message", { eventId: 5, status: "completed", progress: 1 });
  assert.equal((await done).status, "completed");
  assert.deepEqual([...it.sources.map(({ closed }) => closed), it.disk.size], [true, true, 0]);
});

test("a tap before resume keeps the saved key, and a damaged entry harms no other", async (t) => {
  const saved = { key: "old", tappedAt: Date.now(), body: { reference: "r" } };
  const disk = new Map([["pending-job:bad", "{"], ["pending-job:r", JSON.stringify(saved)]]);
  const it = app(t, [ACCEPTED], { disk });
  it.client.start({ reference: "r" });
  it.client.resume();
  await it.wait(1000);
  assert.deepEqual(it.sent.map(({ key }) => key), ['"old"']);
});

test("an end that the app could not show is kept for the next launch", async (t) => {
  const onUpdate = ({ status }) => assert.notEqual(status, "completed");
  const it = app(t, [ACCEPTED], { onUpdate });
  const done = it.client.start({});
  await it.wait(0);
  it.emit("message", { eventId: 3, status: "completed", progress: 1 });
  await assert.rejects(done);
  assert.equal(it.disk.size, 1);
});
