// Loads the user's modules and packages afresh for each copy. Node finds the files, but its own
// loaders would run each module once, and could never free an ES module.

import fs from "node:fs";
import Module from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import vm from "node:vm";

import { checkImport } from "./guards.mjs";
import { perCopy, stop } from "./host.mjs";
import { isolate } from "./isolation.mjs";

const { createRequire, isBuiltin, stripTypeScriptTypes } = Module;
const { existsSync, readFileSync, statSync } = fs;
const nodeRequire = createRequire(import.meta.url);
const COMMONJS_NAMES = ["exports", "require", "module", "__filename", "__dirname"];

// These hold no state of a copy's, so all share them.
const sources = new Map(); // by file: { text, stamp, wrapper }, with a wrapper if it is CommonJS
const resolved = new Map();

const loaded = perCopy(() => ({
  es: new Map(),
  commonjs: Object.create(null),
  linked: Promise.resolve(),
}));

/** The exports of the client's module, of which CommonJS may hold all under `default`. */
export async function load(file) {
  return (await importModule(pathToFileURL(file).href, import.meta.url)).namespace;
}

/** Has every file read again, if any has changed since it was loaded. */
export function noticeEdits() {
  if ([...sources].every(([file, { stamp }]) => stampOf(file) === stamp)) return;
  sources.clear();
  resolved.clear();
}

export function install() {
  Module.createRequire = (from) =>
    requireFrom(String(from).startsWith("file:") ? fileURLToPath(from) : from);
  if (process.getBuiltinModule)
    process.getBuiltinModule = (name) => (isBuiltin(name) ? builtIn(name) : undefined);
}

async function importModule(specifier, parent) {
  const own = loaded();
  // One at a time, since a module that is half linked cannot be linked again.
  const linking = own.linked.then(async () => {
    const module = esModule(specifier, parent);
    if (module.status === "unlinked")
      await module.link((name, { identifier }) => esModule(name, identifier));
    return module;
  });
  own.linked = linking.catch(() => {});
  const module = await linking;
  await module.evaluate();
  return module;
}

function esModule(specifier, parent) {
  const url = resolve("import", specifier, parent, () => import.meta.resolve(specifier, parent));
  const { es } = loaded();
  if (!es.has(url)) es.set(url, createEsModule(url, parent));
  return es.get(url);
}

function createEsModule(url, parent) {
  if (isBuiltin(url)) return wrapExports(url, builtIn(url));
  if (!url.startsWith("file:"))
    stop(`${parent} imports ${url.slice(0, 100)}. Import a file or a package.`);
  const file = fileURLToPath(url);
  const { text, wrapper } = sourceOf(file);
  if (wrapper) return wrapExports(url, requireFile(file));
  try {
    return new vm.SourceTextModule(text, {
      identifier: url,
      importModuleDynamically: (specifier) => importModule(specifier, url),
      initializeImportMeta(meta) {
        const resolve = (specifier) => import.meta.resolve(specifier, url);
        Object.assign(meta, { url, filename: file, dirname: path.dirname(file), resolve });
      },
    });
  } catch (error) {
    throw new SyntaxError(`${error.message}, in ${file}. \`node --check ${file}\` shows the line.`);
  }
}

function wrapExports(identifier, exports) {
  const names =
    Object(exports) === exports ? Object.keys(exports).filter((name) => name !== "default") : [];
  const module = new vm.SyntheticModule(
    ["default", ...names],
    () => {
      module.setExport("default", exports);
      for (const name of names) module.setExport(name, exports[name]);
    },
    { identifier },
  );
  return module;
}

function builtIn(name) {
  checkImport(name);
  const exports = nodeRequire(name);
  return exports === process ? exports : isolate(exports);
}

function requireFrom(parent) {
  const find = (name, options) => createRequire(parent).resolve(name, options);
  const require = (name) =>
    isBuiltin(name)
      ? builtIn(name)
      : requireFile(resolve("require", name, parent, () => find(name)));
  return Object.assign(require, { resolve: find, cache: loaded().commonjs });
}

function requireFile(file) {
  const { commonjs } = loaded();
  if (file in commonjs) return commonjs[file].exports;
  const { wrapper } = sourceOf(file);
  if (!wrapper) stop(`The client loads the ES module ${file} with require(). Load it with import.`);
  const [require, folder] = [requireFrom(file), path.dirname(file)];
  const module = {
    id: file,
    filename: file,
    path: folder,
    exports: {},
    loaded: false,
    parent: {}, // older scripts run their main function if they have none
    children: [],
    require,
  };
  commonjs[file] = module;
  try {
    wrapper.call(module.exports, module.exports, require, module, file, folder);
  } catch (error) {
    delete commonjs[file];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

function resolve(kind, specifier, parent, find) {
  const key = `${kind}\0${specifier}\0${parent}`;
  if (!resolved.has(key)) resolved.set(key, find());
  return resolved.get(key);
}

function sourceOf(file) {
  if (!sources.has(file)) {
    if (file.endsWith(".node")) process.dlopen({}, file);
    const stamp = stampOf(file);
    let text = readFileSync(file, "utf8").replace(/^\uFEFF/, "");
    if (/\.[cm]?ts$/.test(file)) {
      if (!stripTypeScriptTypes)
        stop(`${file} is TypeScript, which needs Node 22.13 or newer. Or compile it first.`);
      text = stripTypeScriptTypes(text);
    }
    sources.set(file, { text, stamp, wrapper: commonjsWrapper(file, text) });
  }
  return sources.get(file);
}

/** The function that runs a CommonJS or JSON file. An ES module has none. */
function commonjsWrapper(file, text) {
  if (file.endsWith(".json")) return (_, __, module) => (module.exports = JSON.parse(text));
  const surely = /\.c[jt]s$/.test(file);
  if (!surely && (/\.m[jt]s$/.test(file) || packageType(path.dirname(file)) === "module"))
    return undefined;
  const importModuleDynamically = (specifier) => importModule(specifier, pathToFileURL(file).href);
  try {
    return vm.compileFunction(text, COMMONJS_NAMES, { filename: file, importModuleDynamically });
  } catch (error) {
    // As newer Nodes do, take a file for an ES module if it has the syntax of one.
    if (!surely && /\b(import|export|await)\b/.test(error.message)) return undefined;
    throw error;
  }
}

function packageType(folder) {
  const file = path.join(folder, "package.json");
  if (existsSync(file)) return JSON.parse(sourceOf(file).text).type;
  return folder === path.dirname(folder) ? undefined : packageType(path.dirname(folder));
}

function stampOf(file) {
  const stats = statSync(file, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ctimeNs} ${stats.size}`;
}
