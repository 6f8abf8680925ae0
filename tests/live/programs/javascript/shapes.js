// Each way of reaching a function. None is called often enough to be inlined.
const crypto = require('crypto');
const zlib = require('zlib');
const { Worker, isMainThread } = require('worker_threads');

function spin() {
  let sum = 0;
  for (let i = 0; i < 200_000_000; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function* generator() {
  yield spin();
}

async function resumed() {
  await null;
  spin();
}

class Größe {
  constructor() {
    spin();
  }
}

const 压缩 = () => zlib.deflateSync(crypto.randomBytes(12 << 20));

function sort() {
  [1, 2].sort(() => spin());
}

function inWorker() {
  spin();
}

function shapes() {
  spin();
  generator().next();
  new Größe();
  压缩();
  sort();
  resumed();
  new Worker(__filename);
}

if (isMainThread) shapes();
else inWorker();
