// Work that Node does on other threads. It takes no virtual time, and its results arrive in the
// order of the calls, however the machine's load makes the threads finish.

import crypto from "node:crypto";
import fs from "node:fs";
import zlib from "node:zlib";

const CRYPTO_JOBS = [
  ...["pbkdf2", "scrypt", "hkdf", "argon2", "sign", "verify", "diffieHellman"],
  ...["generateKey", "generateKeyPair", "generatePrime", "checkPrime"],
];

const held = []; // a place for each call, which gets its `deliver` when the work is done
const patched = new WeakSet();

/**
 * Gives the function that delivers the oldest result, if any is held.
 * Call it only when the event loop is empty, for then every job has finished.
 */
export function nextResult() {
  while (held.length) {
    const place = held.shift();
    if (place.deliver) return place.deliver;
    place.passed = true; // it waits for a later call that it made itself
  }
  return undefined;
}

export function install() {
  const hasSyncForm = (name) => `${name}Sync` in fs;
  holdResults(fs, Object.keys(fs).filter(hasSyncForm));
  holdResults(fs.promises, Object.keys(fs.promises));
  holdResults(crypto, CRYPTO_JOBS);
  holdMethods(crypto.webcrypto.subtle);
  compressAtOnce(zlib.createInflate());
  compressAtOnce(zlib.createBrotliDecompress());
  if (zlib.createZstdCompress)
    [zlib.createZstdCompress(), zlib.createZstdDecompress()].forEach(compressAtOnce);
  compileAtOnce();
  keepPortsInStep();
}

/** Wraps the functions `names` of `owner`, which take a callback or return a promise. */
function holdResults(owner, names) {
  for (const name of names) {
    const real = Object.getOwnPropertyDescriptor(owner, name)?.value;
    if (typeof real !== "function" || name === "constructor") continue;
    owner[name] = new Proxy(real, { apply: callAndHold });
  }
}

function holdMethods(instance) {
  const methods = Object.getPrototypeOf(instance);
  if (!patched.has(methods)) holdResults(methods, Object.getOwnPropertyNames(methods));
  patched.add(methods);
}

function callAndHold(real, self, args) {
  const place = {};
  const hold = (deliver) => {
    place.deliver = deliver;
    if (place.passed) held.push(place);
  };
  const callback = args.at(-1);
  if (typeof callback === "function") {
    args[args.length - 1] = (...results) => hold(() => callback(...results));
    held.push(place);
    return real.apply(self, args);
  }
  const result = real.apply(self, args);
  if (!(result instanceof Promise)) return result;
  held.push(place);
  return new Promise((resolve, reject) => {
    const done = (value) => {
      if (["FileHandle", "Dir"].includes(value?.constructor?.name)) holdMethods(value);
      hold(() => resolve(value));
    };
    result.then(done, (error) => hold(() => reject(error)));
  });
}

/** Makes every stream of this one's kind do its work on the main thread. */
function compressAtOnce(stream) {
  const methods = Object.getPrototypeOf(stream._handle);
  const { init } = methods;
  const WRITTEN = Symbol("written");
  methods.init = function (...args) {
    this[WRITTEN] = args.find((argument) => typeof argument === "function");
    return init.apply(this, args);
  };
  methods.write = function (...args) {
    this.writeSync(...args);
    setImmediate(() => this[WRITTEN]());
  };
  stream._handle.close();
}

function compileAtOnce() {
  const { Instance, Module } = WebAssembly;
  const bytesOf = async (response) => (await response).arrayBuffer();
  const compile = async (bytes) => new Module(bytes);
  const instantiate = async (code, imports) => {
    if (code instanceof Module) return new Instance(code, imports);
    const module = new Module(code);
    return { module, instance: new Instance(module, imports) };
  };
  Object.assign(WebAssembly, {
    compile,
    instantiate,
    compileStreaming: async (response) => compile(await bytesOf(response)),
    instantiateStreaming: async (response, imports) =>
      instantiate(await bytesOf(response), imports),
  });
}

// A port that listens would keep the event loop busy for ever. One turn of it delivers a message.
function keepPortsInStep() {
  const ports = MessagePort.prototype;
  for (const name of ["postMessage", "start", "close"]) {
    ports[name] = new Proxy(ports[name], {
      apply(real, port, args) {
        setImmediate(() => setImmediate(() => {}));
        return real.apply(port, args);
      },
    });
  }
  ports.ref = () => {};
}
