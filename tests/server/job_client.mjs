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
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  const it = { now: 0, disk, sent: [], sources: [], updates: [] };
  it.launch = () => createJobClient({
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
    fetch: (url, { headers, cache, signal }) =>
      new Promise((resolve, reject) => {
        it.sent.push({ at: it.now, url, cache, key: headers["Idempotency-Key"], saved: disk.size });
        signal.addEventListener("abort", reject);
        const next = answers.length > 1 ? answers.shift() : answers[0];
        if (next !== SILENCE) resolve(next);
      }),
    onUpdate: (update) => it.updates.push(update.status),
    random: () => 0.5,
    ...options,
  });
  it.client = it.launch();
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

const RUNNING = answer(200, { eventId: 1, status: "processing", progress: 0.5 });
const COMPLETED = answer(200, { eventId: 2, status: "completed", progress: 1 });
const CLOSED_BY = {
  "a browser": (source) => source.dispatchEvent(new Event("error")),
  "a 400": (source) => source.dispatchEvent(Object.assign(new Event("error"), { xhrStatus: 400 })),
  "a 401": (source) => source.dispatchEvent(Object.assign(new Event("error"), { xhrStatus: 401 })),
  "react-native-sse, which only opens it again": (source) =>
    [1, 2].forEach(() => source.dispatchEvent(new Event("open"))),
};

/** Lets time pass, in which no stream stays open. */
async function withoutStreams(it, time, close = CLOSED_BY["a browser"]) {
  for (const end = it.now + time; it.now < end; ) {
    await it.wait(0);
    it.sources.filter(({ closed }) => !closed).forEach(close);
    await it.wait(500);
  }
}

for (const [name, close] of Object.entries(CLOSED_BY)) {
  test(`the status brings the end when each stream is closed by ${name}`, async (t) => {
    const it = app(t, [ACCEPTED, answer(404, {}), RUNNING, RUNNING, COMPLETED]);
    it.client.start({});
    await withoutStreams(it, 30_000, close);
    assert.deepEqual(it.gaps(), [500, 3000, 4000, 7500]);
    assert.deepEqual([it.updates.at(-1), it.updates.includes("processing")], ["completed", true]);
  });
}

test("in an outage, the status and the stream take turns at the pace of one", async (t) => {
  const it = app(t, [ACCEPTED, answer(502, "")]);
  it.client.start({});
  await withoutStreams(it, 60_000);
  assert.deepEqual([it.sent.length - 1, it.sources.length], [6, 6]);
});

test("a 404 that lasts is an error, and the job is forgotten", async (t) => {
  const it = app(t, [ACCEPTED, answer(404, {})]);
  const done = it.client.start({});
  await withoutStreams(it, 5000);
  assert.equal(it.updates.includes("error"), false);
  await withoutStreams(it, 20_000);
  assert.deepEqual([(await done).httpStatus, it.disk.size], [404, 0]);
});

const NOON = "Sun, 06 Nov 1994 12:00:00 GMT";
for (const said of ["30", "Sun, 06 Nov 1994 12:00:30 GMT", "Sun Nov  6 12:00:30 1994"]) {
  test(`Retry-After: ${said} outlasts coming back and a relaunch`, async (t) => {
    const it = app(t, [answer(429, "", { "Retry-After": said, Date: NOON }), ACCEPTED]);
    it.client.start({});
    await it.wait(10_000);
    it.client.cameBack();
    it.launch().resume();
    await it.wait(25_000);
    const submits = it.sent.filter(({ key }) => key);
    assert.deepEqual(submits.map(({ at }) => at), [0, 30_500, 30_500]);
  });
}

test("headers that never come are a timeout, and are asked for again", async (t) => {
  const given = [new Promise(() => {}), {}];
  const it = app(t, [ACCEPTED], { headers: () => given.shift() });
  it.client.start({});
  await it.wait(11_000);
  assert.deepEqual(it.sent.map(({ at }) => at), [10_500]);
});

test("after a 401, headers are asked for again and the key stays", async (t) => {
  const told = [];
  const headers = ({ refused }) => void told.push(refused);
  const it = app(t, [SILENCE, answer(401, {}), ACCEPTED], { headers });
  it.client.start({});
  await it.wait(12_000);
  assert.deepEqual([told, it.updates.at(-1)], [[false, false, true], "accepted"]);
  assert.equal(new Set(it.sent.map(({ key }) => key)).size, 1);
});

for (const refusals of [[401, 401, 401], [403], [422]]) {
  test(`a second tap after a lost answer and ${refusals} has the first key`, async (t) => {
    const it = app(t, [SILENCE, ...refusals.map((status) => answer(status, {})), ACCEPTED]);
    const first = it.client.start({ reference: "r" });
    await it.wait(20_000);
    assert.equal((await first).httpStatus, refusals[0]);
    it.client.start({ reference: "r" });
    await it.wait(0);
    assert.equal(it.updates.at(-1), "accepted");
    assert.equal(new Set(it.sent.map(({ key }) => key)).size, 1);
  });
}

test("the cache is avoided only after a stuck request, or an answer that it may keep", async (t) => {
  const kept = answer(200, { status: "queued" }, { "Cache-Control": "max-age=60" });
  const it = app(t, [ACCEPTED, RUNNING, SILENCE, RUNNING, kept, RUNNING]);
  it.client.start({});
  await it.wait(500);
  for (let times = 0; times < 6; times++) {
    it.client.cameBack();
    await it.wait(500);
  }
  const avoided = it.sent.map(({ cache }) => cache ?? "");
  assert.deepEqual(avoided, ["", "", "", "reload", "", "reload", ""]);
});

test("a third silence leads to the status", async (t) => {
  const it = app(t, [ACCEPTED, COMPLETED], { watchdog: 1000 });
  it.client.start({});
  await it.wait(10_000);
  assert.deepEqual([it.sources.length, it.updates.at(-1)], [3, "completed"]);
});
