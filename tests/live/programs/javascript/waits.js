// Blocks in a read until it gets a line, and then sleeps. It prints for how long.
const fs = require("fs");

function listen() {
  fs.writeSync(1, "\n");
  fs.readSync(0, Buffer.alloc(1));
}

function doze() {
  const began = process.hrtime.bigint();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
  return process.hrtime.bigint() - began;
}

listen();
fs.writeSync(1, `${doze()}\n`);
fs.readSync(0, Buffer.alloc(1));
