// Stops the run when a client reaches for something real. Its verdicts would mean nothing.

import asyncHooks from "node:async_hooks";
import childProcess from "node:child_process";
import dgram from "node:dgram";
import diagnostics from "node:diagnostics_channel";
import dns from "node:dns";
import fs from "node:fs";
import http2 from "node:http2";
import Module from "node:module";
import net from "node:net";
import tls from "node:tls";
import workerThreads from "node:worker_threads";

import { refuse } from "./host.mjs";
import { onlyTheAddress } from "./sockets.mjs";

const A_FAKE = "Give the client a fake in its place, or test the real app with `chaoslab proxy`.";
const USE_STORAGE =
  "All devices share this machine's files. Keep what must survive in device.storage.";
const NO_TRACING = "It would see every device's work. Turn tracing off for the test.";
const TEMPORAL_NOW = [
  "instant",
  "zonedDateTimeISO",
  "plainDateTimeISO",
  "plainDateISO",
  "plainTimeISO",
];
const CHANGES_TO_FILES = [
  ...["writeFile", "appendFile", "truncate", "copyFile", "cp", "rename", "link", "symlink"],
  ...["mkdir", "mkdtemp", "rm", "rmdir", "unlink", "chmod", "chown", "utimes"],
];
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = fs.constants;

/** Modules of Node's that a client may not even import. */
export function checkImport(name) {
  if (name === "node:sqlite") refuse(`imported ${name}`, USE_STORAGE);
  if (name === "node:wasi") refuse(`imported ${name}`, A_FAKE);
}

export function install() {
  const programs = ["spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork"];
  forbid(childProcess, "child_process", programs);
  forbid(childProcess.ChildProcess.prototype, "ChildProcess", ["spawn"]);
  forbid(workerThreads, "worker_threads", ["Worker", "BroadcastChannel"]);
  forbid(globalThis, "globalThis", ["BroadcastChannel"]);
  forbid(Atomics, "Atomics", ["wait", "waitAsync"]);
  if (globalThis.Temporal)
    forbid(globalThis.Temporal.Now, "Temporal.Now", TEMPORAL_NOW, () => "Use Date.now().");
  forbid(process, "process", ["kill", "abort", "execve", "chdir"]);
  forbid(
    process,
    "process",
    ["exit", "reallyExit"],
    () => "An app runs until the lab kills it. Remove the call.",
  );
  forbid(net.Server.prototype, "net.Server", ["listen"]);
  forbid(dgram, "dgram", ["createSocket", "Socket"]);
  forbid(http2, "http2", ["connect"], () => "Use fetch or node:http, which speak HTTP/1.1.");
  forbid(Module, "module", ["register", "registerHooks"], () => "Compile the client first.");
  forbid(asyncHooks, "async_hooks", ["createHook"], () => NO_TRACING);
  forbid(diagnostics.Channel.prototype, "diagnostics_channel", ["subscribe"], () => NO_TRACING);
  forbid(fs, "fs", ["watch", "watchFile"]);
  forbid(fs.promises, "fs.promises", ["watch"]);
  for (const resolver of [
    dns,
    dns.promises,
    dns.Resolver.prototype,
    dns.promises.Resolver.prototype,
  ]) {
    const queries = Object.getOwnPropertyNames(resolver).filter((name) =>
      /^(lookup|resolve|reverse)/.test(name),
    );
    forbid(resolver, "dns", queries, onlyTheAddress);
  }
  tls.connect = tls.TLSSocket.prototype.connect = (...args) => {
    const [{ host = "localhost", port }] = net._normalizeArgs(args);
    refuse(`connected with TLS to ${host}:${port}`, onlyTheAddress());
  };
  process.dlopen = (_, file) => refuse(`loaded the native addon ${file}`, A_FAKE);
  forbidChangesToFiles();
}

function forbid(owner, label, names, wayOut = () => A_FAKE) {
  for (const name of names.filter((each) => each in owner)) {
    const refused = (first) => {
      const argument = ["string", "number"].includes(typeof first) ? JSON.stringify(first) : "";
      refuse(`called ${label}.${name}(${argument.slice(0, 100)})`, wayOut());
    };
    // A plain function, so that `new` and `extends` reach the refusal too.
    owner[name] = function (first) {
      refused(first);
    };
  }
}

function forbidChangesToFiles() {
  const isOutput = (file) => file === 1 || file === 2;
  const writes = (flags) =>
    typeof flags === "number"
      ? flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
      : /^[wa]|\+/.test(typeof flags === "string" ? flags : "");
  const guard = (owner, name, changes) => {
    owner[name] &&= new Proxy(owner[name], {
      apply(real, self, args) {
        if (changes(...args)) refuse(`changed the file ${args[0]} with fs.${name}`, USE_STORAGE);
        return real.apply(self, args);
      },
    });
  };
  for (const [owner, suffix] of [
    [fs, ""],
    [fs, "Sync"],
    [fs.promises, ""],
  ]) {
    for (const name of CHANGES_TO_FILES) guard(owner, name + suffix, (file) => !isOutput(file));
    guard(owner, `open${suffix}`, (_, flags) => writes(flags));
  }
}
