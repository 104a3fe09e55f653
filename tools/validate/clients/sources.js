// Modules as data URLs, which a page and Node can both import whatever their folder says.

import { readFileSync } from "node:fs";

const dataUrl = (path) =>
  `data:text/javascript;base64,${readFileSync(new URL(path, import.meta.url), "base64")}`;

export const APP = dataUrl("app.js");
export const CLIENT = dataUrl("../../../server/chaoslab_server/demo/job-client.js");
// Its index.js mixes `require` with `export`, which only React Native's bundler takes.
export const REACT_NATIVE_SSE = dataUrl("node_modules/react-native-sse/src/EventSource.js");
