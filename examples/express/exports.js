// Jobs, their events and their idempotency keys. In a product these are three database tables.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const STEPS = 10;

export class Export extends EventEmitter {
  id = randomUUID();
  events = [];

  constructor(request) {
    super();
    this.setMaxListeners(0);
    this.request = request;
    this.record("waiting", 0);
  }

  get latest() {
    return this.events.at(-1);
  }

  get ended() {
    return ["ready", "broken"].includes(this.latest.phase);
  }

  // Stored before it is announced, so that whoever is not listening can catch up.
  record(phase, percent) {
    this.events.push({ number: this.events.length + 1, phase, percent });
    this.emit("event", this.latest);
  }

  toJSON() {
    return { id: this.id, phase: this.latest.phase, percent: this.latest.percent };
  }
}

export class Exports {
  byId = new Map();
  byKey = new Map();
  runs = new Map(); // how often the work was begun, by the caller's reference

  constructor(jobSeconds) {
    this.jobSeconds = jobSeconds;
  }

  // The job for this key, or null if the key was used for another request. Nothing is awaited
  // between looking the key up and storing it; with a database, use a unique index.
  submit(key, request) {
    const known = this.byKey.get(key);
    if (known) return this.isSame(known.request, request) ? known : null;
    const job = this.create(request);
    if (key) this.byKey.set(key, job);
    return job;
  }

  isSame(first, second) {
    return first.report === second.report && first.reference === second.reference;
  }

  create(request) {
    const job = new Export(request);
    this.byId.set(job.id, job);
    this.run(job).catch(() => job.record("broken", job.latest.percent));
    return job;
  }

  async run(job) {
    const { report, reference } = job.request;
    this.runs.set(reference, (this.runs.get(reference) ?? 0) + 1);
    for (let step = 1; step <= STEPS; step++) {
      await sleep((this.jobSeconds * 1000) / STEPS);
      if (step < STEPS) job.record("working", (100 * step) / STEPS);
    }
    if (report === "impossible") throw new Error("a job that fails, to try that out");
    job.record("ready", 100);
  }
}
