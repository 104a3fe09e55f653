// In-memory connections to the lab, under every `net.Socket`. So undici, node:http and the
// packages on top of them run unchanged.

import net from "node:net";
import { constants } from "node:os";

import { clearTimeout, setTimeout } from "./clock.mjs";
import { host, perCopy, refuse, send } from "./host.mjs";

const CONNECTION = Symbol("connection");
const IDLE_TIMER = Symbol("idle timer");
const SERVER_IP = "192.0.2.1"; // both are reserved for documentation
const DEVICE_IP = "192.0.2.2";

const connections = perCopy(() => ({ open: new Map(), made: 0 }));

/** The lab's end of one socket. */
class Connection {
  bytesRead = 0;
  bytesWritten = 0;
  #closed = false;

  /** @param {net.Socket} socket */
  constructor(socket, port) {
    this.socket = socket;
    this.port = port;
    this.number = ++connections().made;
    connections().open.set(this.number, this);
    send("connect", this.number);
  }

  opened() {
    this.socket.connecting = false;
    this.socket[IDLE_TIMER]?.refresh();
    this.socket.emit("connect");
    this.socket.emit("ready");
    if (!this.socket.isPaused()) this.socket.read(0);
  }

  data(text) {
    this.bytesRead += text.length;
    this.socket[IDLE_TIMER]?.refresh();
    this.socket.push(Buffer.from(text, "latin1"));
  }

  close() {
    connections().open.delete(this.number);
    this.socket.push(null);
    this.socket.read(0);
  }

  reset(code) {
    this.#closed = true;
    const syscall = this.socket.connecting ? "connect" : "read";
    const peer = this.socket.connecting ? { address: SERVER_IP, port: this.port } : undefined;
    const error = new Error(`${syscall} ${code}${peer ? ` ${peer.address}:${peer.port}` : ""}`);
    this.socket.destroy(
      Object.assign(error, { errno: -constants.errno[code], code, syscall }, peer),
    );
  }

  write(chunks, done) {
    if (this.socket.connecting)
      return void this.socket.once("connect", () => this.write(chunks, done));
    const bytes = chunks.map(({ chunk, encoding }) => Buffer.from(chunk, encoding));
    const text = Buffer.concat(bytes).toString("latin1");
    this.bytesWritten += text.length;
    this.socket[IDLE_TIMER]?.refresh();
    if (text && !this.#closed) send("data", this.number, text);
    done();
  }

  /** Tells the lab, once, that this side has ended. Says whether the other side was still open. */
  end(kind, ...details) {
    if (!this.#closed) send(kind, this.number, ...details);
    this.#closed = true;
    return connections().open.delete(this.number);
  }
}

function itself() {
  return this;
}

// What takes the place of the methods that need a handle of the operating system's.
const IN_MEMORY = Object.getOwnPropertyDescriptors({
  _read() {},
  _write(chunk, encoding, done) {
    this[CONNECTION].write([{ chunk, encoding }], done);
  },
  _writev(chunks, done) {
    this[CONNECTION].write(chunks, done);
  },
  _final(done) {
    if (this.connecting) return void this.once("connect", () => this._final(done));
    // The lab's connections close whole, so nothing more will come.
    if (this[CONNECTION].end("close")) this[CONNECTION].close();
    done();
  },
  _destroy(error, done) {
    this.connecting = false;
    clearTimeout(this[IDLE_TIMER]);
    this[CONNECTION].end("close");
    done(error);
    setImmediate(() => this.emit("close", Boolean(error)));
  },
  resetAndDestroy() {
    this[CONNECTION].end("reset", "ECONNRESET");
    return this.destroy();
  },
  _getpeername() {
    return { address: SERVER_IP, family: "IPv4", port: this[CONNECTION].port };
  },
  _getsockname() {
    return { address: DEVICE_IP, family: "IPv4", port: 32768 + (this[CONNECTION].number % 28000) };
  },
  ref: itself,
  unref: itself,
  get pending() {
    return this.connecting;
  },
  get bytesRead() {
    return this[CONNECTION].bytesRead;
  },
  get bytesWritten() {
    return this[CONNECTION].bytesWritten;
  },
});

function connect(...args) {
  const [options, onConnect] = Array.isArray(args[0]) ? args[0] : net._normalizeArgs(args);
  const { hostname, port, origin } = host.copy.address;
  const wanted = options.path ?? `${options.host ?? "localhost"}:${options.port}`;
  if (wanted.toLowerCase() !== `${hostname.replace(/^\[|\]$/g, "")}:${port || 80}`) {
    refuse(`connected to ${wanted}`, onlyTheAddress(origin));
  }
  if (this.destroyed) this._undestroy();
  Object.defineProperties(this, IN_MEMORY);
  if (onConnect) this.once("connect", onConnect);
  this.connecting = true;
  this[CONNECTION] = new Connection(this, Number(options.port));
  return this;
}

function setIdleTimeout(delay, onTimeout) {
  if (this.destroyed) return this;
  this.timeout = delay;
  clearTimeout(this[IDLE_TIMER]);
  this[IDLE_TIMER] = delay ? setTimeout(() => this.emit("timeout"), delay) : undefined;
  if (onTimeout) this[delay ? "once" : "removeListener"]("timeout", onTimeout);
  return this;
}

/** The way out, for a client that reaches for any other address. */
export function onlyTheAddress(origin = host.copy.address.origin) {
  return `Send every request to device.address (${origin}), and give the client a fake for any other service.`;
}

/** Hands a message from the lab to the running copy's connection, if that is still open. */
export function deliver(kind, number, detail) {
  connections().open.get(number)?.[kind](detail);
}

/** Frees what Node holds for a killed copy's connections, and runs none of their listeners. */
export function release() {
  for (const { socket } of connections().open.values()) {
    socket.parser?.remove?.();
    socket.parser?.close?.();
  }
}

export function install() {
  Object.assign(net.Socket.prototype, { connect, setTimeout: setIdleTimeout });
}
