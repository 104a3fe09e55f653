// Runs a job once and learns how it ended, whatever the network does. It has no dependencies, and
// works in a browser and in React Native. Copy it, and change the paths and fields to your API's.
//
// The `status` of an update is:
// - "sending", then "accepted" once the job's ID is known;
// - "queued" or "processing", with `progress` from 0 to 1;
// - "reconnecting" after a try has failed. Network errors, 408, 409, 425, 429, any 5xx and a 200
//   that is not the API's JSON are tried again for ever, with full jitter on top of Retry-After;
// - "completed" or "failed" at the end, which a kill at that moment can show twice;
// - "error", with `httpStatus`, after a refusal. A job may exist, so do not show it as failed.
//
// A refusal is the third 401 in a row, a 404 from the status route that lasts 5 s, or any other 4xx.
// The operation is forgotten after a 404 or 410 from the status route, a 400, 413 or 415 to the
// submit, or any refusal but 401 of its very first submit. Otherwise it is kept, and goes on with
// the same key and body at the next resume(), or the next start() with its reference.
//
// A stream that stays open with heartbeats is trusted: if it never tells the end, only cameBack()
// finds it. Heartbeats must be events, since no EventSource passes comments on.

const PREFIX = "pending-job:";
const FIRST_WAIT = 1000; // times are in milliseconds
const LONGEST_WAIT = 15_000;
const LONGEST_RETRY_AFTER = 86_400_000; // a timer that is far longer fires at once
const NOT_FOUND_GRACE = 5000; // a replica may not know of a new job at once
const BUSY_FOR = 10_000; // how long a server that has refused a status request counts as overloaded
const EXCUSED_SILENCES = 2; // silence is mostly the network's doing, and resuming cures it
const MOST_UNAUTHORIZED = 3; // 401s in a row
const ENDS = ["completed", "failed"];
const WORTH_RETRYING = [408, 409, 425, 429];
const BAD_BODY = [400, 413, 415]; // not 422, which to a retry says that the key has a job
const BUSY = [429, 503];
const GONE = [404, 410];
const BROWSER_CONNECTIONS = 6;
const STUCK_AFTER = 2000; // from then on, nothing waits for a status request
const LONGEST_RENEWAL = 1000;
const SMALL_FILE = "/robots.txt"; // on the page's origin; it need not exist

const FRESH = {
  cursor: 0,
  progress: 0,
  ceiling: FIRST_WAIT, // of the next wait
  submits: 0,
  silences: 0,
  unauthorized: 0,
  waited: 0, // all its waits together: the clock of `busyUntil` and `missingSince`
  busyUntil: 0,
};

export function createJobClient({
  storage, // localStorage, or AsyncStorage
  EventSource, // the browser's, or that of react-native-sse
  onUpdate, // gets { reference, body, status, progress, jobId, httpStatus }
  baseUrl = "",
  headers = () => ({}), // asked before each request, with { refused } after a 401; may be async
  requestTimeout = 10_000,
  watchdog = 35_000, // over twice the server's heartbeat; 0 is none
  lookUpAfter = 3_600_000, // well under the time for which the server keeps a key
  sharesConnections = false, // other code, or the page itself, uses the API's origin too
  freshConnection = true, // or a function that has native code renew the connection pool; or false
  fetch = globalThis.fetch,
  random = Math.random,
}) {
  const operations = new Map();
  const page = globalThis.document?.location; // React Native has none
  const sameOrigin = page && new URL(baseUrl || "/", page.href).origin === page.origin;

  // On HTTP/2 an abort keeps the connection, so each retry would go to the same dead one.
  const renewNatively = typeof freshConnection === "function" && (() => freshConnection());
  const inFirefox = page && /\bFirefox\//.test(navigator.userAgent);
  const renewPool = renewNatively || (freshConnection && inFirefox && renewFirefoxPool);
  // With no way to renew its pool, OkHttp is told to put no connection into it.
  const noReuse = freshConnection && !renewPool && !page ? { Connection: "close" } : {};
  let renewal; // while one is under way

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
    // Not in Firefox, where each change of tab would cost the whole browser its connections.
    if (renewNatively) renew();
    for (const operation of operations.values()) {
      if (operation.job) operation.stale = true;
      operation.ceiling = FIRST_WAIT;
      operation.step?.abort();
    }
  }

  function renew() {
    if (!renewPool || renewal) return;
    const limit = new AbortController();
    const renewed = (async () => renewPool(limit.signal))().catch(console.error);
    renewal = Promise.race([renewed, sleep(LONGEST_RENEWAL, limit.signal)]).then(() => {
      renewal = undefined;
      limit.abort();
    });
  }

  function begin(saved, stale) {
    const { reference } = saved.body;
    if (!operations.has(reference)) {
      const operation = { ...FRESH, ...saved, stale };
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
    if (earlier) Object.assign(operation, earlier, { submits: 1 });
    else await save(operation);
    show(operation, operation.job ? "accepted" : "sending");
    while (!operation.end) {
      if (renewal) await renewal;
      const { signal } = (operation.step = new AbortController());
      const route = nextRoute(operation);
      try {
        // Neither coming back nor a relaunch cuts Retry-After short.
        if (operation.notBefore > Date.now()) await pause(operation, signal);
        else if (route === "submit") await submit(operation, signal);
        else if (route === "stream") await listen(operation, signal);
        else if (operation.stale) await catchUp(operation, signal);
        else await checkStatus(operation, signal);
      } catch (failure) {
        if (signal.aborted || operation.end) continue;
        await recover(operation, failure ?? {}, route, signal);
      }
    }
    operation.slowStatus?.cancel();
    // Shown first and forgotten second: a kill between the two shows it twice, and not never.
    const last = describe(operation, operation.end);
    await onUpdate(last);
    if (!worthKeeping(operation)) await storage.removeItem(name);
    return last;
  }

  async function submit(operation, signal) {
    const { key, body, tappedAt } = operation;
    operation.submits++;
    let answer;
    if (Date.now() - tappedAt >= lookUpAfter) {
      // The key may have expired, and sending it again would then make a second job.
      const query = `reference=${encodeURIComponent(body.reference)}`;
      [answer] = (await request(operation, `/jobs?${query}`, signal)).jobs;
    }
    answer ??= await request(operation, "/jobs", signal, {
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

  /** Asks for the status once. If it is slow, the stream that comes next opens beside it. */
  async function catchUp(operation, signal) {
    operation.slowStatus?.cancel();
    Object.assign(operation, { stale: false, check: false, slowStatus: undefined });
    const round = within(signal);
    const answer = askStatus(operation, round.signal);
    const slow = sleep(STUCK_AFTER, round.signal).then(() => true);
    if (await Promise.race([answer, slow])) {
      operation.slowStatus = { answer, cancel: () => round.abort() };
    }
  }

  async function askStatus(operation, signal) {
    take(operation, await fetchStatus(operation, signal));
    Object.assign(operation, { check: false, ceiling: FIRST_WAIT });
  }

  // This takes the place of the next try at a failed stream, so an outage sees no more requests.
  // That the status answers does not mend the stream, so the waits go on growing.
  async function checkStatus(operation, signal) {
    operation.check = false;
    const news = await fetchStatus(operation, signal);
    // A stream that comes back replays what was missed, which the status would jump over.
    if (ENDS.includes(news.status) || operation.streamIsGone) take(operation, news);
    operation.streamIsGone = true;
  }

  async function fetchStatus(operation, signal) {
    try {
      const news = await request(operation, `/jobs/${operation.job.id}`, signal);
      operation.missingSince = undefined;
      return news;
    } catch (failure) {
      if (BUSY.includes(failure?.httpStatus)) operation.busyUntil = operation.waited + BUSY_FOR;
      throw failure;
    }
  }

  // Any error closes the source. Left to itself, a browser's stops for good at a 502, and that of
  // react-native-sse at a network error. Neither notices a connection that has gone silent.
  function listen(operation, signal) {
    const { job: { id, token }, slowStatus } = operation;
    operation.slowStatus = undefined;
    // A page cannot set headers on an EventSource, so the token and the cursor go in the URL.
    const query = `token=${encodeURIComponent(token ?? "")}&lastEventId=${operation.cursor}`;
    // Browsers ignore these. react-native-sse would wait 500 ms to connect.
    const options = { timeoutBeforeConnection: 0, headers: noReuse };
    const source = new EventSource(`${baseUrl}/jobs/${id}/events?${query}`, options);
    let timer;
    let opened = 0;
    return new Promise((resolve, reject) => {
      const watch = () => {
        clearTimeout(timer);
        if (watchdog) timer = setTimeout(() => reject({ timedOut: true }), watchdog);
      };
      const heard = () => {
        watch();
        Object.assign(operation, { ceiling: FIRST_WAIT, streamIsGone: false, busyUntil: 0 });
      };
      source.addEventListener("heartbeat", heard);
      source.addEventListener("message", ({ data }) => {
        try {
          take(operation, JSON.parse(data));
          heard();
        } catch (unreadable) {
          reject(unreadable);
        }
        if (operation.end) resolve();
      });
      source.addEventListener("error", ({ xhrStatus }) => reject({ httpStatus: xhrStatus }));
      // react-native-sse does not say that a stream has closed. It only opens it again.
      source.addEventListener("open", () => ++opened > 1 && reject({}));
      // If neither has had an answer by its timeout, the stream is not worth a whole watchdog.
      slowStatus?.answer.then(
        () => operation.end && resolve(),
        (failure) => failure?.timedOut && !opened && reject(failure),
      );
      signal.addEventListener("abort", reject);
      watch();
    }).finally(() => {
      source.close();
      slowStatus?.cancel();
      clearTimeout(timer);
    });
  }

  /** Decides what the next try is, and waits until it is due. */
  async function recover(operation, failure, route, signal) {
    if (route === "stream") operation.check = doubtsStream(operation, failure);
    else if (givesUp(operation, failure, route)) {
      Object.assign(operation, { end: "error", httpStatus: failure.httpStatus });
      return;
    }
    if (failure.timedOut) renew();
    if (route !== "stream") operation.broke = !failure.timedOut && !failure.httpStatus;
    show(operation, "reconnecting");
    await pause(operation, signal);
    if (failure.timedOut && operation.job && sharesConnections && !renewPool) {
      await shedIdleConnections(operation, signal);
    }
  }

  async function pause(operation, signal) {
    // Jitter comes on top of Retry-After, or all who were told the same would return together.
    const asked = Math.max(0, (operation.notBefore ?? 0) - Date.now());
    const wait = Math.min(asked, LONGEST_RETRY_AFTER) + random() * operation.ceiling;
    operation.ceiling = Math.min(operation.ceiling * 2, LONGEST_WAIT);
    await sleep(wait, signal);
    if (signal.aborted) return;
    operation.notBefore = undefined;
    operation.waited += wait;
  }

  // What silenced one connection has likely killed the idle ones. JavaScript cannot close them, and
  // a stream would wait a whole watchdog on each, so status requests use them up.
  async function shedIdleConnections(operation, signal) {
    const round = within(signal);
    const asked = [];
    while (asked.length < BROWSER_CONNECTIONS && !round.signal.aborted) {
      const answer = askStatus(operation, round.signal);
      asked.push(answer.then(() => round.abort()).catch((no) => no.timedOut || round.abort()));
      await sleep(STUCK_AFTER, round.signal);
    }
    await Promise.all(asked);
  }

  async function request(operation, path, signal, options = {}) {
    const limit = within(signal);
    const timer = setTimeout(() => limit.abort(), requestTimeout);
    // Chromium's cache holds a GET back while one for the same URL is stuck. "reload" gets past it.
    // Across origins that costs a preflight, so there it waits until the cache may be in the way.
    const reload = !options.method && (sameOrigin || operation.avoidCache === path);
    operation.avoidCache = path; // until an answer has come
    // OkHttp closes at the body's last byte, and fails the call if the stream's end comes after it.
    // So `noReuse` is left off after such a failure, and off a first submit, which a stream follows.
    const reuses = operation.broke || (options.method && operation.submits === 1);
    try {
      const refused = operation.unauthorized > 0;
      const own = await before(limit.signal, headers({ refused }));
      const all = { ...(reuses ? {} : noReuse), ...own, ...options.headers };
      const sent = { ...options, headers: all, signal: limit.signal };
      if (reload) sent.cache = "reload";
      const answer = await fetch(baseUrl + path, sent);
      const text = await answer.text();
      if (!mayBeCached(answer.headers)) operation.avoidCache = undefined;
      operation.unauthorized = answer.status === 401 ? operation.unauthorized + 1 : 0;
      if (answer.ok) return JSON.parse(text);
      const wait = retryAfter(answer.headers);
      if (wait > 0) {
        operation.notBefore = Math.max(operation.notBefore ?? 0, Date.now() + wait);
        await save(operation).catch(() => {}); // only a relaunch would miss it
      }
      throw { httpStatus: answer.status };
    } catch (failure) {
      throw limit.signal.aborted ? { timedOut: true } : failure;
    } finally {
      clearTimeout(timer);
    }
  }

  function take(operation, { eventId, status, progress }) {
    if (!status) throw new Error("the answer has no status");
    if (operation.end || eventId < operation.cursor) return;
    Object.assign(operation, { cursor: eventId ?? operation.cursor, progress });
    if (ENDS.includes(status)) operation.end = status;
    else show(operation, status);
  }

  async function save({ key, tappedAt, body, job, notBefore }) {
    const text = JSON.stringify({ key, tappedAt, body, job, notBefore });
    await storage.setItem(PREFIX + body.reference, text);
  }

  // Async, so that a mistake in onUpdate is reported as one and not taken for the network's.
  async function show(operation, status) {
    await onUpdate(describe(operation, status));
  }

  return { start, resume, cameBack };
}

/**
 * Makes Firefox send all later requests on new connections, as a forced reload of any page does.
 * Requests under way go on. Only Firefox's `reload` takes that argument (tried in 153).
 * Other ways do less: another `credentials` mode uses the same connection, a WebSocket carries no
 * submit, and a sandboxed frame's connection is reused too, so it serves only once.
 */
function renewFirefoxPool(signal) {
  const frame = document.createElement("iframe");
  frame.style.display = "none";
  frame.sandbox = "allow-same-origin"; // whatever it loads runs no script
  document.documentElement.append(frame);
  signal.addEventListener("abort", () => frame.remove());
  // A blank frame has no URL to reload, and loading one might go to the dead connection.
  // Once opened, it has the page's URL, which it may change without a request.
  const { document: blank, history, location } = frame.contentWindow;
  blank.open();
  blank.close();
  history.replaceState(null, "", new URL(SMALL_FILE, document.location.href));
  location.reload(true);
  return new Promise((resolve) => frame.addEventListener("load", resolve));
}

function nextRoute({ job, stale, check }) {
  if (!job) return "submit";
  return stale || check ? "status" : "stream";
}

function isRefusal(httpStatus) {
  return httpStatus >= 400 && httpStatus < 500 && !WORTH_RETRYING.includes(httpStatus);
}

/** Whether the next try, after this failure of the stream, goes to the status route. */
function doubtsStream(operation, { httpStatus, timedOut }) {
  if (timedOut && ++operation.silences <= EXCUSED_SILENCES) return false;
  // Two requests for each device would slow a herd's way back through a busy server.
  return isRefusal(httpStatus) || operation.waited >= operation.busyUntil;
}

function givesUp(operation, { httpStatus }, route) {
  if (httpStatus === 401) return operation.unauthorized >= MOST_UNAUTHORIZED;
  if (httpStatus !== 404 || route !== "status") return isRefusal(httpStatus);
  operation.missingSince ??= operation.waited;
  return operation.waited - operation.missingSince >= NOT_FOUND_GRACE;
}

/** After an error, the key stays saved if a new one could make a second job. */
function worthKeeping({ end, httpStatus, job, submits }) {
  if (end !== "error") return false;
  return job ? !GONE.includes(httpStatus) : submits > 1 && !BAD_BODY.includes(httpStatus);
}

/** A date counts from the server's own, where a page may read that, since clocks differ. */
function retryAfter(headers) {
  const said = headers.get("Retry-After")?.trim() ?? "";
  const date = (text) => Date.parse(text?.replace(/(:\d\d \d{4})$/, "$1 GMT"));
  const now = date(headers.get("Date")) || Date.now();
  const wait = /^\d+(\.\d+)?$/.test(said) ? said * 1000 : /:/.test(said) && date(said) - now;
  return Math.min(wait || 0, LONGEST_RETRY_AFTER);
}

/** Whether a browser might give this answer again without asking the server. */
function mayBeCached(headers) {
  const rule = headers.get("Cache-Control") ?? "";
  if (/no-store|no-cache|max-age=0\b/i.test(rule)) return false;
  return /max-age/i.test(rule) || !!(headers.get("Expires") ?? headers.get("Last-Modified"));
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

/** As `promise`, but it rejects once `signal` aborts. */
function before(signal, promise) {
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject();
    signal.addEventListener("abort", reject);
    Promise.resolve(promise).then(resolve, reject);
  });
}

function sleep(time, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, signal.aborted ? 0 : time);
    signal.addEventListener("abort", () => resolve(clearTimeout(timer)));
  });
}
