// The app that both runtimes run: the shipped client, set up as a strategy of the lab.

const LAG_TICK = 200;

export function launch({ createJobClient, EventSource, storage, report }, settings) {
  const { baseUrl, transport, sourceReconnects, idempotencyKey, times } = settings;
  if (sourceReconnects) EventSource = leftToItself(EventSource);
  const client = createJobClient({
    ...times,
    baseUrl,
    storage,
    EventSource: transport === "websocket" ? SocketSource : EventSource,
    headers: () => ({ Authorization: "Bearer device-0" }),
    fetch: idempotencyKey ? fetch : fetchWithoutKey,
    random: () => 1, // the longest wait each time, which is the lab's `exponential`
    onUpdate: ({ reference, status, jobId }) => report({ reference, status, jobId }),
  });
  const crashed = (error) => report({ crash: String(error?.stack ?? error) });
  reportLag(report);
  client.resume().catch(crashed);
  return {
    tap: (body) => void client.start(body).catch(crashed),
    cameBack: client.cameBack,
  };
}

function fetchWithoutKey(url, { headers: { "Idempotency-Key": _, ...headers }, ...options }) {
  return fetch(url, { ...options, headers });
}

/** With its own defaults, and its errors and reconnects kept from the client. */
function leftToItself(EventSource) {
  return class extends EventSource {
    constructor(url) {
      super(url);
    }

    addEventListener(type, listener) {
      if (type !== "error" && type !== "open") super.addEventListener(type, listener);
    }
  };
}

/** A WebSocket in the shape of an EventSource. */
class SocketSource extends EventTarget {
  constructor(url) {
    super();
    const address = url.replace("http", "ws").replace("/events?", "/socket?");
    this.socket = new WebSocket(address.replace("lastEventId=", "after="));
    this.socket.onclose = () => this.dispatchEvent(new Event("error"));
    this.socket.onmessage = ({ data }) => {
      const type = JSON.parse(data).heartbeat ? "heartbeat" : "message";
      this.dispatchEvent(new MessageEvent(type, { data }));
    };
  }

  close() {
    this.socket.close();
  }
}

function reportLag(report) {
  let last = performance.now();
  setInterval(() => {
    const late = performance.now() - last - LAG_TICK;
    if (late > LAG_TICK / 2) report({ lag: late / 1000 });
    last = performance.now();
  }, LAG_TICK);
}
