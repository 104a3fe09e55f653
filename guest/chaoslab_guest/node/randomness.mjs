// Each copy's random numbers, drawn from its seed.

import crypto from "node:crypto";

import { perCopy } from "./host.mjs";

const { createCipheriv, createHash, randomFillSync } = crypto;
const ZEROS = Buffer.alloc(1024);

// The key stream of AES in counter mode is the same on every Node.
const stream = perCopy(({ seed }) => {
  const key = createHash("sha256").update(seed).digest();
  return {
    cipher: createCipheriv("aes-256-ctr", key, ZEROS.subarray(0, 16)),
    block: ZEROS,
    at: Infinity,
  };
});

function draw(size) {
  return stream().cipher.update(Buffer.alloc(size));
}

function random() {
  const own = stream();
  if (own.at >= ZEROS.length) Object.assign(own, { block: draw(ZEROS.length), at: 0 });
  const { block, at } = own;
  own.at += 8;
  return (block.readUInt32LE(at) * 2 ** 21 + (block.readUInt32LE(at + 4) >>> 11)) / 2 ** 53;
}

function fill(target, offset = 0, size = undefined) {
  randomFillSync(target, offset, size); // for Node's own checks of the arguments
  const width = target.BYTES_PER_ELEMENT ?? 1;
  const whole = Buffer.from(target.buffer ?? target, target.byteOffset ?? 0, target.byteLength);
  const part = whole.subarray(
    offset * width,
    size === undefined ? undefined : (offset + size) * width,
  );
  draw(part.length).copy(part);
  return target;
}

function randomUUID() {
  const bytes = draw(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** As `make`, but a callback as the last argument gets the result. */
function withCallback(make) {
  return (...args) => {
    if (typeof args.at(-1) !== "function") return make(...args);
    setImmediate(args.pop(), null, make(...args));
    return undefined;
  };
}

export function install() {
  const { randomInt } = crypto;
  const randomBytes = withCallback((size) => fill(Buffer.alloc(size)));
  Math.random = random;
  Object.assign(crypto, {
    randomUUID,
    randomBytes,
    pseudoRandomBytes: randomBytes,
    randomFillSync: fill,
    randomFill: withCallback(fill),
    randomInt: withCallback((...range) => {
      randomInt(...range);
      const [low, high] = range[1] === undefined ? [0, range[0]] : range;
      return low + Math.floor(random() * (high - low));
    }),
  });
  const web = Object.getPrototypeOf(crypto.webcrypto);
  const { getRandomValues } = web;
  web.randomUUID = randomUUID;
  web.getRandomValues = (array) => fill(getRandomValues.call(crypto.webcrypto, array));
}
