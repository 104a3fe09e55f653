// Hosts the real devices. Orders come in, and what their screens show goes out, as lines of JSON.
// Every life of every app is loaded beforehand, so that a launch is as prompt as in the model.

import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { launchChromium } from "./chromium.js";
import { APP, CLIENT } from "./sources.js";

const [program, scratch] = process.argv.slice(2);
const browser = await launchChromium(program);
const say = (news) => console.log(JSON.stringify(news));
const page = await browser.newPage();
await page.exposeFunction("say", say);
page.on("pageerror", (error) => say({ crash: String(error.stack) }));

// A frame for each life costs far less than a tab. Each device has a port, and so an origin, of its
// own, which gives it its own storage and its own six connections.
async function webLife({ baseUrl }, device) {
  const element = await page.evaluateHandle(async (src) => {
    const frame = Object.assign(document.createElement("iframe"), { src, hidden: true });
    await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
    return frame;
  }, baseUrl);
  const frame = await element.contentFrame();
  await frame.evaluate(async ([device, ...urls]) => {
    const [{ launch }, { createJobClient }] = await Promise.all(urls.map((url) => import(url)));
    const report = (news) => say({ device, ...news });
    const platform = { createJobClient, EventSource, storage: localStorage, report };
    let app;
    window.obey = ([action, value]) => {
      if (action === "launch") app = launch(platform, value);
      else app[action](value);
    };
  }, [device, APP, CLIENT]);
  return {
    send: (order) => frame.evaluate((order) => obey(order), order),
    kill: () => element.evaluate((frame) => frame.remove()),
  };
}

async function mobileLife({ baseUrl }, device, folder) {
  // Optimising fetch's WebAssembly parser in every app at once would hold the others up.
  const execArgv = ["--liftoff-only"];
  const child = fork(new URL("mobile.js", import.meta.url), [folder, baseUrl], { execArgv });
  child.on("exit", (status) => status && say({ crash: `a mobile app ended with ${status}` }));
  await once(child, "message");
  child.on("message", (news) => say({ device, ...news }));
  return { send: (order) => child.send(order), kill: () => child.kill("SIGKILL") };
}

async function prepare({ kind, lives, settings }, device) {
  const folder = mkdtempSync(join(scratch, "app-"));
  const loaded = [];
  const life = kind === "web" ? webLife : mobileLife;
  while (loaded.length < lives) loaded.push(await life(settings, device, folder));
  return { settings, lives: loaded };
}

function version(name) {
  const path = new URL(`node_modules/${name}/package.json`, import.meta.url);
  return JSON.parse(readFileSync(path)).version;
}

const devices = [];
for await (const line of createInterface({ input: process.stdin })) {
  const { device, action, value } = JSON.parse(line);
  if (action === "prepare") {
    await page.goto(value[0].settings.baseUrl);
    for (const each of value) devices.push(await prepare(each, devices.length));
    const versions = { Chromium: browser.version(), Node: process.versions.node };
    for (const name of ["react-native-sse", "xmlhttprequest"]) versions[name] = version(name);
    say({ versions });
    continue;
  }
  const each = devices[device];
  const order = [action, action === "launch" ? each.settings : value];
  // In order for each device, and without holding the others up.
  each.busy = Promise.resolve(each.busy).then(() =>
    action === "kill" ? each.lives.shift().kill() : each.lives[0].send(order),
  );
}
await Promise.all(devices.map((each) => each.busy));
await browser.close();
process.exit();
