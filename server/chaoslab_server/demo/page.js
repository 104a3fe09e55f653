import { createJobClient } from "./job-client.js";

const WORDS = {
  sending: "Sending",
  accepted: "Accepted",
  queued: "Queued",
  processing: "Running",
  reconnecting: "Reconnecting",
  completed: "Completed",
  failed: "Failed",
};

const form = document.querySelector("form");
const problem = document.querySelector("#problem");
const rows = new Map();
const startedHere = new Set();

const unique = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function show({ reference, body, status, progress, jobId, httpStatus }) {
  if (!rows.has(reference)) {
    rows.set(reference, document.querySelector("template").content.querySelector("li").cloneNode(true));
    document.querySelector("#jobs").prepend(rows.get(reference));
  }
  const row = rows.get(reference);
  const notes = [jobId ? `Job ${jobId}` : "No job ID yet"];
  if (!startedHere.has(reference)) notes.push("picked up from an earlier visit");
  row.dataset.status = status;
  row.querySelector("strong").textContent = body.label;
  row.querySelector("span").textContent =
    status === "error" ? `The server answered ${httpStatus}` : (WORDS[status] ?? status);
  row.querySelector("progress").value = progress;
  row.querySelector("small").textContent = notes.join(", ");
}

function complain(error) {
  problem.textContent = `This page needs the browser's local storage: ${error.message}`;
}

async function main() {
  // It stands in for a login: the server takes any Authorization as the name of an owner.
  const owner = (localStorage.demoOwner ??= unique());
  const jobs = createJobClient({
    storage: localStorage,
    EventSource,
    headers: () => ({ Authorization: `Bearer ${owner}` }),
    sharesConnections: true,
    onUpdate: show,
  });
  addEventListener("online", jobs.cameBack);
  document.addEventListener("visibilitychange", () => document.hidden || jobs.cameBack());

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { label, duration, fail } = form.elements;
    const reference = unique();
    startedHere.add(reference);
    jobs
      .start({ reference, label: label.value, duration: duration.valueAsNumber, fail: fail.checked })
      .catch(complain);
  });
  form.querySelector("button").disabled = false;
  await jobs.resume();
}

main().catch(complain);
