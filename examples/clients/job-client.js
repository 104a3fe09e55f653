// Lets the lab run job-client.js, unchanged, as a strategy. It is all that an app would write.

import { createJobClient } from "../../server/chaoslab_server/demo/job-client.js";

let jobs;

export function launch({ address, headers, storage, show }) {
  jobs = createJobClient({
    baseUrl: address,
    storage,
    EventSource,
    headers: () => headers,
    onUpdate: ({ reference, status, jobId, progress }) => show(reference, status, jobId, progress),
  });
  jobs.resume();
}

export const tap = (operation, body) => jobs.start({ ...body, reference: operation });

export const cameBack = () => jobs.cameBack();
