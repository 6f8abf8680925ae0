// Two functions that take turns at 3:1, from a line on standard input for so many CPU seconds.
const fs = require('fs');

let sum = 0;

function cpuTime() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function heavy() {
  for (let i = 0; i < 1_500_000; i++) sum = (sum * 31 + i) | 0;
}

function light() {
  for (let i = 0; i < 500_000; i++) sum = (sum * 31 + i) | 0;
}

function main() {
  fs.writeSync(1, '\n');
  fs.readSync(0, Buffer.alloc(1));
  fs.writeFileSync('/proc/thread-self/comm', 'busy');
  const end = cpuTime() + Number(process.argv[2]);
  while (cpuTime() < end) {
    heavy();
    light();
  }
}

main();
