// Runs a job once and learns how it ended, whatever the network does. It has no dependencies, and
// works in a browser and in React Native. Copy it, and change the paths and fields to your API's.

const PREFIX = "pending-job:";
const FIRST_WAIT = 1000; // times are in milliseconds
const LONGEST_WAIT = 15_000;
const WORTH_RETRYING = [408, 409, 425, 429];
const BROWSER_CONNECTIONS = 6;
const ASK_AGAIN_AFTER = 2000;

// react-native-sse would wait 500 ms to connect. Browsers ignore this.
const SOURCE_OPTIONS = { timeoutBeforeConnection: 0 };

export function createJobClient({
  storage, // localStorage, or AsyncStorage
  EventSource, // the browser's, or that of react-native-sse
  onUpdate, // gets { reference, body, status, progress, jobId, httpStatus }
  baseUrl = "",
  headers = () => ({}), // asked before each request; it may be async
  requestTimeout = 10_000,
  watchdog = 35_000, // over twice the server's heartbeat; 0 is none
  lookUpAfter = 3_600_000, // well under the time for which the server keeps a key
  sharesConnections = false, // other code, or the page itself, uses the API's origin too
  fetch = globalThis.fetch,
  random = Math.random,
}) {
  const operations = new Map();

  /** Resolves with the last update. It rejects, with nothing sent, if the key cannot be saved. */
  function start(body) {
    const key = newKey();
    const saved = { key, tappedAt: Date.now(), body: { ...body, reference: body.reference ?? key } };
    return begin(saved, false);
  }

  /** Call it at launch. Resolves with the last update of each operation that was left over. */
  async function resume() {
    const names = storage.getAllKeys ? await storage.getAllKeys() : Object.keys(storage);
    const ours = names.filter((name) => name.startsWith(PREFIX));
    const texts = await Promise.all(ours.map((name) => storage.getItem(name)));
    return Promise.all(texts.flatMap(readSaved).map((saved) => begin(saved, true)));
  }

  /** Call it when the app is in the foreground, or online, again. */
  function cameBack() {
    for (const operation of operations.values()) {
      if (operation.job) operation.stale = true;
      operation.ceiling = FIRST_WAIT;
      operation.step?.abort();
    }
  }

  function begin(saved, stale) {
    const { reference } = saved.body;
    if (!operations.has(reference)) {
      const operation = { ...saved, stale, cursor: 0, progress: 0, ceiling: FIRST_WAIT };
      if (operations.size) sharesConnections = true;
      operations.set(reference, operation);
      operation.done = run(operation).finally(() => operations.delete(reference));
    }
    return operations.get(reference).done;
  }

  async function run(operation) {
    const name = PREFIX + operation.body.reference;
    // A tap that comes before resume(), or in another tab, must not replace a key that was sent.
    const [earlier] = readSaved(await storage.getItem(name));
    if (earlier) Object.assign(operation, earlier);
    else await save(operation);
    show(operation, operation.job ? "accepted" : "sending");
    while (!operation.end) {
      const { signal } = (operation.step = new AbortController());
      try {
        if (!operation.job) await submit(operation, signal);
        else if (operation.stale) await askStatus(operation, signal);
        else await listen(operation, signal);
      } catch (failure) {
        if (!signal.aborted) await recover(operation, failure, signal);
      }
    }
    // Shown first and forgotten second: a kill between the two shows it twice, and not never.
    const last = describe(operation, operation.end);
    await onUpdate(last);
    await storage.removeItem(name);
    return last;
  }

  async function submit(operation, signal) {
    const { key, body, tappedAt } = operation;
    let answer;
    if (Date.now() - tappedAt >= lookUpAfter) {
      // The key may have expired, and sending it again would then make a second job.
      const query = `reference=${encodeURIComponent(body.reference)}`;
      [answer] = (await request(`/jobs?${query}`, signal)).jobs;
    }
    answer ??= await request("/jobs", signal, {
      method: "POST",
      headers: { "Content-Type": "application/json", "Idempotency-Key": `"${key}"` },
      body: JSON.stringify(body),
    });
    const id = answer.jobId ?? answer.id;
    if (!id) throw new Error("the answer names no job");
    operation.job = { id, token: answer.token };
    operation.ceiling = FIRST_WAIT;
    await save(operation);
    show(operation, "accepted");
  }

  async function askStatus(operation, signal) {
    take(operation, await request(`/jobs/${operation.job.id}`, signal));
    operation.stale = false;
  }

  // Any error closes the source. Left to itself, a browser's stops for good at a 502, and that of
  // react-native-sse at a network error. Neither notices a connection that has gone silent.
  function listen(operation, signal) {
    const { id, token } = operation.job;
    // A page cannot set headers on an EventSource, so the token and the cursor go in the URL.
    const query = `token=${encodeURIComponent(token ?? "")}&lastEventId=${operation.cursor}`;
    const source = new EventSource(`${baseUrl}/jobs/${id}/events?${query}`, SOURCE_OPTIONS);
    let timer;
    return new Promise((resolve, reject) => {
      const watch = () => {
        clearTimeout(timer);
        if (watchdog) timer = setTimeout(() => reject({ timedOut: true }), watchdog);
      };
      source.addEventListener("heartbeat", () => {
        watch();
        operation.ceiling = FIRST_WAIT;
      });
      source.addEventListener("message", ({ data }) => {
        watch();
        try {
          take(operation, JSON.parse(data));
        } catch (unreadable) {
          reject(unreadable);
        }
        if (operation.end) resolve();
      });
      source.addEventListener("error", ({ xhrStatus }) => reject({ httpStatus: xhrStatus }));
      signal.addEventListener("abort", reject);
      watch();
    }).finally(() => {
      source.close();
      clearTimeout(timer);
    });
  }

  async function recover(operation, { httpStatus, retryAfter = 0, timedOut }, signal) {
    if (httpStatus >= 400 && httpStatus < 500 && !WORTH_RETRYING.includes(httpStatus)) {
      Object.assign(operation, { end: "error", httpStatus });
      return;
    }
    // Jitter comes on top of Retry-After, or all who were told the same would return together.
    const wait = retryAfter + random() * operation.ceiling;
    operation.ceiling = Math.min(operation.ceiling * 2, LONGEST_WAIT);
    show(operation, "reconnecting");
    await sleep(wait, signal);
    if (timedOut && operation.job && sharesConnections) await shedIdleConnections(operation, signal);
  }

  // What silenced one connection has likely killed the idle ones. JavaScript cannot close them, and
  // a stream would wait a whole watchdog on each, so status requests use them up.
  async function shedIdleConnections(operation, signal) {
    const round = within(signal);
    const asked = [];
    while (asked.length < BROWSER_CONNECTIONS && !round.signal.aborted) {
      const answer = askStatus(operation, round.signal);
      asked.push(answer.then(() => round.abort()).catch((no) => no.timedOut || round.abort()));
      await sleep(ASK_AGAIN_AFTER, round.signal);
    }
    await Promise.all(asked);
  }

  async function request(path, signal, options = {}) {
    const all = { ...(await headers()), ...options.headers };
    const limit = within(signal);
    const timer = setTimeout(() => limit.abort(), requestTimeout);
    try {
      // Without no-store, Chromium's cache holds a GET back while one for the same URL is stuck.
      const sent = { ...options, headers: all, cache: "no-store", signal: limit.signal };
      const answer = await fetch(baseUrl + path, sent);
      const text = await answer.text();
      if (answer.ok) return JSON.parse(text);
      const seconds = /^\d{1,6}$/.exec(answer.headers.get("Retry-After"))?.[0] ?? 0;
      throw { httpStatus: answer.status, retryAfter: seconds * 1000 };
    } catch (failure) {
      throw limit.signal.aborted ? { timedOut: true } : failure;
    } finally {
      clearTimeout(timer);
    }
  }

  function take(operation, { eventId, status, progress }) {
    if (!status) throw new Error("the answer has no status");
    operation.ceiling = FIRST_WAIT;
    if (operation.end || eventId < operation.cursor) return;
    Object.assign(operation, { cursor: eventId, progress });
    if (status === "completed" || status === "failed") operation.end = status;
    else show(operation, status);
  }

  function save({ key, tappedAt, body, job }) {
    return storage.setItem(PREFIX + body.reference, JSON.stringify({ key, tappedAt, body, job }));
  }

  // Async, so that a mistake in onUpdate is reported as one and not taken for the network's.
  async function show(operation, status) {
    await onUpdate(describe(operation, status));
  }

  return { start, resume, cameBack };
}

function describe({ body, job, progress, httpStatus }, status) {
  return { reference: body.reference, body, status, progress, jobId: job?.id, httpStatus };
}

/** A list of one, or of none if the entry is gone or damaged. */
function readSaved(text) {
  try {
    const saved = JSON.parse(text);
    return saved.key && saved.body.reference ? [saved] : [];
  } catch {
    return [];
  }
}

// React Native and pages on plain HTTP have no randomUUID. A key must be unique, not secret.
function newKey() {
  const parts = [Date.now(), Math.random(), Math.random()];
  return globalThis.crypto?.randomUUID?.() ?? parts.map((part) => part.toString(36)).join("-");
}

/** A controller that `signal` aborts too. */
function within(signal) {
  const inner = new AbortController();
  if (signal.aborted) inner.abort();
  signal.addEventListener("abort", () => inner.abort());
  return inner;
}

function sleep(time, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, signal.aborted ? 0 : time);
    signal.addEventListener("abort", () => resolve(clearTimeout(timer)));
  });
}
