// Runs the client in Chromium against an API on another origin, and prints what that API saw.
// node other_origin.mjs CHROMIUM

import { once } from "node:events";
import { createServer } from "node:http";

import { launchChromium } from "../../tools/validate/clients/chromium.js";
import { CLIENT } from "../../tools/validate/clients/sources.js";

const HEADERS = {
  "Access-Control-Allow-Origin": "*",
  "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key",
  "Access-Control-Max-Age": "600",
  "Cache-Control": "no-store",
};

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Calm, it refuses streams. Stuck, it answers no stream, nor the first status request. */
async function play(browser, stuck) {
  const seen = { statuses: 0, preflights: 0, overtaken: false };
  let held;
  const baseUrl = await serve(({ method, url }, response) => {
    const answer = (status, body) => response.writeHead(status, HEADERS).end(JSON.stringify(body));
    if (method === "OPTIONS") return seen.preflights++, answer(204);
    if (method === "POST") return answer(202, { jobId: "j" });
    if (url.includes("/events")) return stuck || answer(400);
    if (++seen.statuses === 1 && stuck) return (held = response);
    seen.overtaken = held?.destroyed === false;
    answer(200, { status: stuck || seen.statuses === 4 ? "completed" : "processing" });
  });
  const page = await browser.newPage();
  await page.goto(await serve((_, response) => response.end("A page")));
  const end = await page.evaluate(
    async ([client, options]) => {
      const { createJobClient } = await import(client);
      const jobs = createJobClient({
        ...options,
        storage: localStorage,
        EventSource,
        headers: () => ({ Authorization: "Bearer someone" }),
        sharesConnections: true,
        random: () => 0,
        onUpdate() {},
      });
      return (await jobs.start({})).status;
    },
    [CLIENT, { baseUrl, watchdog: stuck ? 200 : 0 }],
  );
  return { end, ...seen };
}

const browser = await launchChromium(process.argv[2]);
const [calm, stuck] = await Promise.all([play(browser, false), play(browser, true)]);
await browser.close();
console.log(JSON.stringify({ calm, stuck }));
process.exit();
