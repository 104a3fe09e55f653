// The routes.
import compression from "compression";
import express from "express";

export function createApp(exports, { heartbeatSeconds = 15 } = {}) {
  const app = express();
  app.use(compression(), express.json());

  app.param("id", (req, res, next, id) => {
    req.job = exports.byId.get(id);
    if (req.job) next();
    else res.status(404).json({ error: "no such export" });
  });

  app.post("/exports", async (req, res) => {
    const { report, reference } = req.body ?? {};
    if (typeof report !== "string") return res.status(400).json({ error: "name a report" });
    const job = await exports.submit(req.get("Idempotency-Key"), { report, reference });
    if (!job) return res.status(422).json({ error: "that key was used for another export" });
    res.status(202).location(`/exports/${job.id}`).json({ export: job });
  });

  app.get("/exports/:id", (req, res) => {
    res.set("Cache-Control", "no-store"); // or a CDN with a default lifetime freezes the progress
    res.json({ export: req.job });
  });

  app.get("/exports/:id/stream", (req, res) => {
    const { job } = req;
    const seen = Number(req.get("Last-Event-ID")) || 0;
    // 204 is how to tell EventSource to stop reconnecting.
    if (job.ended && seen === job.latest.number) return res.status(204).end();
    res.set({
      "Content-Type": "text/event-stream",
      "Cache-Control": "no-cache, no-transform", // or compression() holds the events back
      "X-Accel-Buffering": "no", // or nginx does
    });
    res.flushHeaders();

    const send = ({ number, ...data }) => {
      res.write(`id: ${number}\nevent: update\ndata: ${JSON.stringify(data)}\n\n`);
    };
    job.events.filter((event) => event.number > seen).forEach(send);
    if (job.ended) return res.end();

    // An event, since a page cannot see comments. It has no ID, so it does not move the cursor.
    const beat = () => res.write("event: heartbeat\ndata: {}\n\n");
    const heartbeat = setInterval(beat, heartbeatSeconds * 1000);
    const stop = () => {
      clearInterval(heartbeat);
      job.off("event", follow);
    };
    const follow = (event) => {
      send(event);
      if (!job.ended) return;
      stop();
      res.end();
    };
    job.on("event", follow);
    res.on("close", stop);
  });

  // For tests: one job ID does not prove that the work ran once.
  app.get("/runs/:reference", (req, res) => {
    res.json({ runs: exports.runs.get(req.params.reference) ?? 0 });
  });

  return app;
}
