// Uses the demonstration page as a person would, and prints what it saw.
// node demo_page.mjs CHROMIUM URL LABEL SCREENSHOT

import { launchChromium } from "../../tools/validate/clients/chromium.js";

const [program, url, label, screenshot] = process.argv.slice(2);
const browser = await launchChromium(program);
const page = await browser.newPage({ viewport: { width: 820, height: 560 } });
const seen = { complaints: [], submits: 0 };
page.on("pageerror", (error) => seen.complaints.push(String(error)));
page.on("console", (line) => line.type() === "error" && seen.complaints.push(line.text()));
page.on("request", (request) => (seen.submits += request.method() === "POST"));

async function start(name, fail) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Seconds").fill("8");
  await page.getByLabel("Make it fail").setChecked(fail);
  await page.getByRole("button", { name: "Start job" }).click();
}

const until = (status, nth = 0) => page.locator(`li[data-status=${status}]`).nth(nth).waitFor();
const rows = () =>
  page.$$eval("#jobs li", (all) =>
    Object.fromEntries(
      all.map(({ children: [name, status, progress, note] }) => [
        name.textContent,
        { status: status.textContent, progress: progress.value, note: note.textContent },
      ]),
    ),
  );

await page.goto(url);
await start(label, false);
await start("Declined payment", true);
await until("processing", 1);
seen.before = await rows();
await page.reload();
await until("completed");
await until("failed");
seen.after = await rows();
seen.markup = await page.locator("#jobs strong *").count();
seen.stored = await page.evaluate(() => Object.keys(localStorage));
await page.screenshot({ path: screenshot });
await browser.close();
console.log(JSON.stringify(seen));
