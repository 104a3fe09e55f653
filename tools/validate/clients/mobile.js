// One life of a mobile app: react-native-sse over an XMLHttpRequest, with files for AsyncStorage.

import { readFile, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { XMLHttpRequest } from "xmlhttprequest";

import { launch } from "./app.js";
import { CLIENT, REACT_NATIVE_SSE } from "./sources.js";

// Like React Native's, this one reports each chunk as it comes. It lacks the class's constants.
globalThis.XMLHttpRequest = Object.assign(XMLHttpRequest, { LOADING: 3, DONE: 4 });
const { default: EventSource } = await import(REACT_NATIVE_SSE);
const { createJobClient } = await import(CLIENT);

const [folder, baseUrl] = process.argv.slice(2);
// Node compiles its HTTP clients at their first use, which would delay the case's own requests.
await (await fetch(baseUrl)).text();
await new Promise((onload) => {
  const request = Object.assign(new XMLHttpRequest(), { onload });
  request.open("GET", baseUrl);
  request.send();
});

const file = (name) => join(folder, encodeURIComponent(name));
const storage = {
  getAllKeys: async () => (await readdir(folder)).map(decodeURIComponent),
  getItem: (name) => readFile(file(name), "utf8").catch(() => null),
  setItem: (name, text) => writeFile(file(name), text),
  removeItem: (name) => rm(file(name)),
};

const report = (news) => process.send(news);
let app;
process.on("message", ([action, value]) => {
  if (action === "launch") app = launch({ createJobClient, EventSource, storage, report }, value);
  else app[action](value);
});
process.on("disconnect", () => process.exit());
process.send("ready");
